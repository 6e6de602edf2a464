"""The timing rule that every contender of benchmark.py shares."""

import os
import resource
import statistics
import sys
import time
from collections.abc import Callable

clock = time.process_time if os.environ.get("BENCHMARK_CPU_TIME") else time.perf_counter
WARM_UP = 2  # steps, in which the heap grows to its size
SHAPES = {
    "mobilenet": (64, 3, 32, 100),
    "resnet": (16, 3, 128, 128),
    "dbnet": (2, 3, 640, 640),
    "vit": (8, 3, 224, 224),
}


def enough(costs: list[float], seconds: float) -> bool:
    """The first steps warm up, and are not counted. At least three more are."""
    return len(costs) >= WARM_UP + 3 and sum(costs[WARM_UP:]) >= seconds


def repeat(step: Callable[[], None], seconds: float) -> list[float]:
    costs: list[float] = []
    while not enough(costs, seconds):
        start = clock()
        step()
        costs.append(clock() - start)
    return costs


def summary(costs: list[float], batch: int) -> dict[str, float]:
    timed = costs[WARM_UP:]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "ips": batch / statistics.median(timed),
        "steps": len(timed),
        "mb": peak / (2**20 if sys.platform == "darwin" else 2**10),
    }
