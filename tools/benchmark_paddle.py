"""The taskkit contender of benchmark.py: CASE SECONDS MODE FUNSD."""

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


def time_steps(case: str, seconds: float, mode: str) -> dict[str, float]:
    import paddle
    from benchmark_networks import NETWORKS, operations
    from benchmark_peak import peak

    from taskkit_plugins.vision.fast.processor import BFLOAT16

    paddle.set_device("cpu")
    (build, pick), half = NETWORKS[case], mode == "bfloat16" and BFLOAT16
    model, x = build(), paddle.randn(SHAPES[case])
    parameters = [p for p in model.parameters() if not p.stop_gradient]
    optimizer = paddle.optimizer.Adam(parameters=parameters)

    def step() -> None:
        with runtime.bfloat16_products() if half else nullcontext():
            y = pick(model(x))
        y.square().mean().backward()
        optimizer.step()
        optimizer.clear_grad(set_to_zero=False)

    result = summary(repeat(step, seconds), len(x))
    result |= {"parameters": sum(int(p.size) for p in parameters), "bfloat16": half}
    result["compiled"] = compiled()
    return result | {"flop": operations(model, x) / len(x), "peak": peak(half)}


def compiled() -> bool:
    """Whether numba has compiled anything, for which it imports its array functions."""
    return "numba.np.arrayobj" in sys.modules


def main(case: str, seconds: str, mode: str, funsd: str) -> None:
    runtime.prepare()
    if case in STOCK:
        print(json.dumps(time_training(case, float(seconds), funsd) | {"compiled": compiled()}))
    else:
        print(json.dumps(time_steps(case, float(seconds), mode)))


if __name__ == "__main__":
    main(*sys.argv[1:])
