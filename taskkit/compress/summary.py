"""The table that compares a compressed model with its original."""

import statistics
import time
from collections.abc import Mapping, Sequence

from taskkit import runtime
from taskkit.components import Batch
from taskkit.inference.engines import Network
from taskkit.inference.graphs import OnnxGraph
from taskkit.logs import log

_ROUNDS = 7
LATENCY = "latency, ms"
GAIN = 1.1
"""A smaller ratio is within the noise of a timing."""


def latencies(networks: Sequence[Network], batch: Batch) -> list[float]:
    """Time each network on the batch, in median milliseconds. Turns share any noise."""
    times: list[list[float]] = [[] for _ in networks]
    for _ in range(OnnxGraph.REPEATS + 1 + _ROUNDS):  # the first compile kernels, or open a session
        for network, taken in zip(networks, times, strict=True):
            started = time.perf_counter()
            network(batch)
            taken.append(1000 * (time.perf_counter() - started))
    return [statistics.median(taken[-_ROUNDS:]) for taken in times]


def compare(
    models: tuple[str, str],
    costs: Mapping[str, Sequence[float]],
    timed: Batch,
    score: tuple[str, float, float],
    data: str,
) -> None:
    """Log a table of two models' costs, which include `LATENCY`, and of their score on `data`."""
    shapes = ", ".join(f"{key} {list(timed[key].shape)}" for key in timed if key != "meta")
    log.info("%-14s %10s %10s %8s", "", *models, "change")
    for name, (old, new) in costs.items():
        words = ("slower", "faster") if name == LATENCY else ("larger", "smaller")
        ratio = f"{max(old / new, new / old):.2f}x {words[new <= old]}"
        note = f" on {shapes}, CPU threads: {runtime.threads()}" * (name == LATENCY)
        log.info("%s", f"{name:14} {old:10.2f} {new:10.2f} {new / old - 1:+8.1%}  {ratio}{note}")
    name, old, new = score
    log.info("%-14s %10.4f %10.4f %+8.4f  on %s", name, old, new, new - old, data)
    if costs[LATENCY][0] < GAIN * costs[LATENCY][1]:
        log.warning("The %s model is not measurably faster on this machine", models[1])
