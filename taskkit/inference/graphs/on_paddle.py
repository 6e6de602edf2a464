"""Run one of Paddle's own graphs on its predictor."""

import threading

import numpy as np

from taskkit import runtime
from taskkit.components import Arrays
from taskkit.config.sections import Settings
from taskkit.errors import require_paddle
from taskkit.inference.graphs.base import Graph


class PaddleGraph(Graph):
    def _open(self, settings: Settings) -> list[str]:
        require_paddle()
        from paddle import inference

        from taskkit.inference import device

        device.select(settings)
        self.on_cpu = device.on_cpu()
        config = inference.Config(*map(str, self._files.paths))
        config.disable_glog_info()
        if self.on_cpu:
            config.disable_onednn()  # Paddle 3.3.1 crashes in it, on resizing
            config.set_cpu_math_library_num_threads(runtime.threads())
        else:
            config.enable_use_gpu(256, 0)
        self.model, self._turn = inference.create_predictor(config), threading.Lock()
        return list(self.model.get_input_names())

    def _run(self, feed: Arrays) -> list[np.ndarray]:
        with self._turn:  # a predictor has one set of inputs and outputs
            for name, array in feed.items():
                self.model.get_input_handle(name).copy_from_cpu(array)
            self.model.run()
            names = self.model.get_output_names()
            return [self.model.get_output_handle(name).copy_to_cpu() for name in names]
