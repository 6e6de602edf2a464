"""One taskkit contender of benchmark.py: CASE SECONDS CONTENDER FUNSD."""

import json
import sys
import tempfile
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from benchmark_clock import SHAPES, enough, repeat, summary

import taskkit
from taskkit import runtime

STOCK = {"db": ("det_mv3_db.yml", 4), "crnn": ("rec_icdar15_train.yml", 64)}


class Finished(BaseException):
    """Leaves the run without its final evaluation, which would take longer than the steps."""


class Stopwatch:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.costs: list[float] = []

    def on_log(self, record: dict[str, Any]) -> None:
        self.costs.append(record["batch_cost"])
        if enough(self.costs, self.seconds):
            raise Finished


def time_training(case: str, seconds: float, funsd: str) -> dict[str, float]:
    name, batch = STOCK[case]
    stopwatch = Stopwatch(seconds)
    with tempfile.TemporaryDirectory() as folder, suppress(Finished):
        overrides = {
            "Global.use_gpu": False,
            "Global.pretrained_model": None,
            "Global.max_steps": 100_000,
            "Global.print_batch_step": 1,
            "Global.save_model_dir": f"{folder}/run",
            "Train.loader.batch_size_per_card": batch,
            "Train.loader.drop_last": True,
        }
        taskkit.train(next(Path("configs").rglob(name)), funsd, overrides, callbacks=[stopwatch])
    return summary(stopwatch.costs, batch)


def time_backbone(case: str, seconds: float) -> dict[str, float]:
    import paddle

    from taskkit_plugins.vision.nets import RecMobileNetV3, ResNet

    paddle.set_device("cpu")
    model = ResNet(3) if case == "resnet" else RecMobileNetV3(3, "large", 0.5)
    parameters = [p for p in model.parameters() if not p.stop_gradient]
    optimizer, x = paddle.optimizer.Adam(parameters=parameters), paddle.randn(SHAPES[case])

    def step() -> None:
        y = model(x)
        (y[-1] if case == "resnet" else y).mean().backward()
        optimizer.step()
        optimizer.clear_grad(set_to_zero=False)

    count = sum(int(p.size) for p in parameters)
    return summary(repeat(step, seconds), x.shape[0]) | {"parameters": count}


def main(case: str, seconds: str, contender: str, funsd: str) -> None:
    runtime.prepare()
    with runtime.plain_layers() if contender == "settings" else nullcontext():
        if case in STOCK:
            print(json.dumps(time_training(case, float(seconds), funsd)))
        else:
            print(json.dumps(time_backbone(case, float(seconds))))


if __name__ == "__main__":
    main(*sys.argv[1:])
