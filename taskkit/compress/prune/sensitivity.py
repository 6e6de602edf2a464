"""How much the outputs change when one group at a time loses channels.

Unlike a metric, that change is smooth, so a few samples are enough to measure it.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from taskkit.cache import Cache
from taskkit.components import Arrays, Batch, optional
from taskkit.compress.prune.choice import Choices
from taskkit.compress.sampling import draw
from taskkit.config.job import Job, Split
from taskkit.data.samples import Samples
from taskkit.errors import counted
from taskkit.exporting.calls import Call
from taskkit.inference.engines import Network
from taskkit.logs import log
from taskkit.model import weights

_SHARES = (0.125, 0.25, 0.5, 0.75)
_VALUES_PER_SAMPLE, _BATCH = 100_000, 16


def calls_on(
    job: Job, split: Split, samples: Samples, network: Network, most: int
) -> Iterator[Call]:
    """Run the network as `split` would on a seeded draw of `most` samples, or fewer large ones."""
    size = min(_BATCH, split.loader.batch_size_per_card)
    postprocess, calls, values = job.build("PostProcess"), [], 0

    def noting(batch: Batch) -> dict[str, Any]:
        outputs = network(batch)
        inputs = {name: batch[name].copy() for name in network.inputs}
        calls.append(Call(inputs | {"meta": batch["meta"]}, copied_arrays(outputs)))
        return outputs

    for batches in draw(split, samples, samples.indices(), size, network.inputs, most):
        for batch in batches:
            optional(postprocess, "infer")(noting, batch)
        values += sum(call.batch[name].size for call in calls for name in network.inputs)
        yield from calls
        calls.clear()
        if values >= most * _VALUES_PER_SAMPLE:
            return


def copied_arrays(outputs: dict[str, Any]) -> Arrays:
    return {name: y.copy() for name, y in outputs.items() if isinstance(y, np.ndarray)}


def measure(
    job: Job, network: Network, calls: Sequence[Call], choices: Choices, moments: Arrays
) -> list[dict[int, float]]:
    """Measure each group's change by how many labels go. Each result is cached once it is made."""
    inputs = [call.batch[name] for call in calls for name in network.inputs]
    arrays = *weights.read(network.model).values(), *inputs, *moments.values()
    cache = Cache(job.settings.cache_disk_mb)
    analysis = Cache.key(choices.criterion, job.config["Architecture"], *arrays)
    log.info(
        "Sensitivity of %s, on %s: the change in the outputs, by channels cut",
        counted(len(choices.groups), "group"),
        counted(sum(len(call.batch["meta"]) for call in calls), "sample"),
    )
    curves, width = [], max(len(group.name) for group in choices.groups)
    for at, group in enumerate(choices.groups):
        counts, curve = np.array(group.counts[1:]), {}
        for count in counts[[np.abs(counts - s * len(group.labels)).argmin() for s in _SHARES]]:
            if count in curve:  # in a narrow group, several shares come to the same count
                continue
            key = Cache.key(analysis, at, group.name, int(count))
            if (found := cache.get(key)) is None:
                plan = [count * (other is group) for other in choices.groups]
                with weights.swapped_in(network.model, choices.silenced(plan, moments)):
                    change = _change(calls, [network(call.batch) for call in calls])
                cache.put(key, found := {"change": np.array(change)})
            curve[int(count)] = float(found["change"])
        curves.append(curve)
        log.info(
            "%7s %-*s %4d channels: %s",
            *(f"{at + 1}/{len(choices.groups)}", width, group.name, group.width),
            ", ".join(f"-{count * group.span} {change:.2%}" for count, change in curve.items()),
        )
    return curves


def _change(calls: Sequence[Call], found: Sequence[dict[str, Any]]) -> float:
    """The squared error as a share of the output's variance, averaged over the outputs."""
    shares = []
    for name in calls[0].outputs:
        before = np.concatenate([call.outputs[name].ravel() for call in calls], dtype="float32")
        after = np.concatenate([outputs[name].ravel() for outputs in found], dtype="float32")
        finite = np.isfinite(before)
        error = np.mean((after[finite] - before[finite]) ** 2)
        shares.append(error / (before[finite].var() or 1))
    return float(np.nan_to_num(np.mean(shares), nan=1e9, posinf=1e9))
