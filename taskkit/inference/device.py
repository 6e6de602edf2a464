"""Everything that depends on the device. Importing this module imports Paddle."""

import os
from collections import UserDict
from collections.abc import Mapping
from typing import Any

import numpy as np
import paddle

from taskkit import distributed
from taskkit.components import Batch, optional
from taskkit.config.sections import Settings
from taskkit.errors import UserError
from taskkit.logs import log


def select(settings: Settings) -> None:
    has_gpu = paddle.is_compiled_with_cuda() and paddle.device.cuda.device_count() > 0
    if settings.device == "gpu" and not has_gpu:
        raise UserError(
            "Global.device: gpu, but Paddle finds none. Install paddlepaddle-gpu on a machine "
            "with a GPU, or set Global.device to cpu."
        )
    automatic = settings.device == "auto"
    if automatic and settings.use_gpu and not has_gpu:
        log.warning("Global.use_gpu is true, but Paddle finds no GPU: running on the CPU")
    wanted = settings.device == "gpu" or (automatic and settings.use_gpu is not False)
    number = int(os.environ.get("FLAGS_selected_gpus", "0").split(",")[0])  # noqa: SIM112
    if wanted and has_gpu and number >= paddle.device.cuda.device_count():
        raise UserError("--nproc: there are more ranks than GPUs. Lower it, to one rank a GPU.")
    paddle.set_device(f"gpu:{number}" if wanted and has_gpu else "cpu")
    distributed.join(on_cpu())


def on_cpu() -> bool:
    return paddle.get_device() == "cpu"


def describe() -> str:
    """Name the device and Paddle's build, for the log."""
    name = "" if on_cpu() else f" ({paddle.device.cuda.get_device_name()})"
    build = f"CUDA {paddle.version.cuda()}" if paddle.is_compiled_with_cuda() else "the CPU"
    return f"Device: {paddle.get_device()}{name}, with Paddle {paddle.__version__} for {build}"


def reseed(*position: int) -> None:
    paddle.seed(int(np.random.SeedSequence(position).generate_state(1)[0] >> 1))


def to_tensors(batch: Batch) -> Batch:
    return {
        key: paddle.to_tensor(value) if isinstance(value, np.ndarray) else value
        for key, value in batch.items()
    }


def to_arrays(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: value.numpy() if isinstance(value, paddle.Tensor) else value
        for key, value in values.items()
    }


class LazyArrays(UserDict[str, Any]):
    """Like `to_arrays`, but a tensor leaves its device only when it is asked for."""

    def __getitem__(self, key: str) -> Any:
        self.data |= to_arrays({key: self.data[key]})
        return self.data[key]


def inputs_of(model: Any, batch: Batch) -> list[Any]:
    """Pick the fields that the network names, in its order."""
    names = [*model.inputs, *(optional(model, "train_inputs") if model.training else ())]
    for name in names:
        if name not in batch:
            raise UserError(
                f"The network reads '{name}', but the batch has only {', '.join(batch)}. "
                "Check the transforms and KeepKeys."
            )
        if not isinstance(batch[name], paddle.Tensor):
            raise UserError(
                f"'{name}' is not an array of one shape throughout the batch with "
                f"{batch['meta'][0]['source']}. Add a transform that resizes, crops or pads it, "
                f"or set Train.loader.split_by_shape to [{name}]."
            )
    return [batch[name] for name in names]


def infer(model: Any, batch: Batch) -> dict[str, Any]:
    """Run a network that is in evaluation mode, and return its outputs as arrays."""
    inputs = {name: batch[name] for name in model.inputs if name in batch}
    with paddle.no_grad():
        return to_arrays(model(*inputs_of(model, batch | to_tensors(inputs))))


def compiled(model: Any) -> Any:
    """Wrap the model as a static graph for training. Evaluation, whose shapes vary, avoids it."""

    def run(inputs: list[Any]) -> Any:
        return model(*inputs)

    graph = paddle.jit.to_static(run, full_graph=True, backend=None)

    class Static(paddle.nn.Layer):
        def __init__(self) -> None:
            super().__init__()
            self.model = model  # for DataParallel, which looks for the parameters

        def forward(self, *inputs: Any) -> Any:
            return graph(list(inputs))

    if on_cpu():
        log.warning("Global.to_static sets the tuned CPU layers aside, so expect it to be slower")
    return Static()


def synchronize_batch_norm(model: Any) -> None:
    """Make BatchNorm span the ranks. Paddle's own converter would drop what a subclass adds."""
    if on_cpu():
        log.warning("Global.use_sync_bn has no effect on a CPU: each rank normalises its own part")
        return
    plain = (paddle.nn.BatchNorm1D, paddle.nn.BatchNorm2D, paddle.nn.BatchNorm3D)
    for layer in model.sublayers():
        if type(layer) in plain:
            layer.__class__ = paddle.nn.SyncBatchNorm
        elif isinstance(layer, plain):
            # The subclass's own base has this method too, with another signature.
            check = {"_check_data_format": paddle.nn.SyncBatchNorm._check_data_format}
            bases = type(layer), paddle.nn.SyncBatchNorm
            layer.__class__ = type(type(layer).__name__, bases, check)
