"""The timing rule that every contender of benchmark.py shares."""

import resource
import sys
import time
from collections.abc import Callable

SHAPES = {"mobilenet": (64, 3, 32, 100), "resnet": (16, 3, 128, 128)}


def enough(costs: list[float], seconds: float) -> bool:
    """The first step warms up, and is not counted. At least two more are."""
    return len(costs) > 2 and sum(costs[1:]) >= seconds


def repeat(step: Callable[[], None], seconds: float) -> list[float]:
    costs: list[float] = []
    while not enough(costs, seconds):
        start = time.perf_counter()
        step()
        costs.append(time.perf_counter() - start)
    return costs


def summary(costs: list[float], batch: int) -> dict[str, float]:
    first, *timed = costs
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "ips": batch * len(timed) / sum(timed),
        "steps": len(timed),
        "first": first,
        "mb": peak / (2**20 if sys.platform == "darwin" else 2**10),
    }
