"""What `export` and `prune` tell the user."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from taskkit import runtime
from taskkit.components import Batch

log = logging.getLogger("taskkit")

LATENCY = "latency, ms"
GAIN = 1.1
"""A smaller ratio is within the noise of a timing."""


@contextmanager
def without_repeats() -> Iterator[None]:
    """Both commands open the model and its data several times, and once is enough to be told."""
    said: dict[str, logging.LogRecord] = {}

    def is_new(record: logging.LogRecord) -> bool:
        return said.setdefault(record.getMessage(), record) is record

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


def compare(
    models: tuple[str, str],
    costs: Mapping[str, Sequence[float]],
    timed: Batch,
    score: tuple[str, float, float],
    data: str,
) -> None:
    """A table of two models' costs, which include `LATENCY`, and then of their score on `data`."""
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
