"""A task for testing the core: regression on generated vectors. It uses only the public API."""

import os
import signal
from pathlib import Path

import numpy as np

import taskkit
from taskkit import BadSample, Shared, SkipSample


class Toy(taskkit.Task):
    """Fits a line."""

    configs = Path(__file__).parent / "toy_configs"
    components = {
        "architecture": {"Net": "toy_net:Net"},
        "loss": {"Squares": "toy_net:Squares"},
        "dataset": {"Points": "toy:Points"},
        "transform": {"Jitter": "toy:Jitter", "Target": "toy:Target"},
        "postprocess": {"Value": "toy:Value"},
        "metric": {"Error": "toy:Error", "Scripted": "toy:Scripted"},
        "callback": {"Kill": "toy:Kill"},
    }

    def derive(self, train):
        return {"width": len(train()[0]["x"])}


class Points:
    def __init__(
        self,
        count: int,
        seed: int = 0,
        bad: tuple[int, ...] = (),
        infinite: tuple[int, ...] = (),
        crash: int | None = None,
        names: list[str] | None = None,
    ):
        self.x = np.random.default_rng(seed).normal(size=(count, 4)).astype("float32")
        self.bad, self.infinite, self.crash = bad, infinite, crash

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        source = f"points.txt:{index + 1}"
        if index in self.bad:
            raise BadSample("the point is unreadable", source)
        y = np.inf if index in self.infinite else self.x[index] @ [1, -2, 0.5, 0] + 1
        meta = {"source": source, "crash": index == self.crash}
        return {"x": self.x[index], "y": y, "meta": meta}


class Jitter:
    skip_in_prediction = True

    def __init__(self, amount: float = 0.01, reject: bool = False):
        self.amount, self.reject = amount, reject

    def __call__(self, sample, ctx):
        if self.reject:
            raise SkipSample("the point is unwanted")
        if sample["meta"]["crash"]:
            raise ZeroDivisionError("a bug in a transform")
        noise = ctx.rng.normal(size=4) + ctx.other()["x"]
        return sample | {"x": (sample["x"] + self.amount * noise).astype("float32")}


class Target:
    skip_in_prediction = True

    def __call__(self, sample, ctx):
        return sample | {"y": np.float32(sample["y"])}


class Value:
    def __init__(self, offset: Shared[float] = 0.0):
        self.offset = offset

    def __call__(self, outputs, batch):
        return [{"value": float(value) + self.offset} for value in outputs["value"]]


class Error:
    higher_is_better = False

    def __init__(self, main_indicator: str = "mae"):
        self.main_indicator = main_indicator

    def measure(self, predictions, batch):
        errors = [abs(p["value"] - float(y)) for p, y in zip(predictions, batch["y"], strict=True)]
        return {"error": sum(errors), "count": len(errors)}

    def summarize(self, sums):
        return {"mae": sums["error"] / sums["count"]}


class Scripted:
    """Gives the scores it is told to, one per evaluation."""

    main_indicator = "score"

    def __init__(self, scores: list[float], higher_is_better: bool = True):
        self.scores, self.higher_is_better = iter(scores), higher_is_better
        self.samples = 0

    def measure(self, predictions, batch):
        return {"count": len(predictions)}

    def summarize(self, sums):
        self.samples = max(self.samples, sums["count"])
        assert sums["count"] == self.samples, "only the whole has a score, so there is no interval"
        return {"score": next(self.scores)}


class Kill:
    """Signals its own process at the step and with the signal that TOY_KILL names."""

    def on_log(self, record):
        step, _, name = os.environ.get("TOY_KILL", "0").partition(":")
        if record["step"] == int(step):
            os.kill(os.getpid(), getattr(signal, name))
