"""Estimate the memory of a step before the first one, and say how to take it in smaller parts."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import paddle
import psutil

from taskkit import runtime
from taskkit.config.job import Job
from taskkit.data.batches import TrainBatches
from taskkit.inference import device
from taskkit.logs import log, silenced
from taskkit.training.learner import Learner

_GB = 1 << 30
_USABLE = 0.7  # of the free memory, for the advice to hold although the estimate is rough
_COPIES_OF_WEIGHTS = 3  # a gradient and Adam's two moments, none of which exist yet


def warn_of_large_batch(job: Job, learner: Learner, batches: TrainBatches) -> None:
    fixed = _COPIES_OF_WEIGHTS * _size(learner.optimizer.parameters)
    each, size, free = bytes_a_sample(learner, batches), job.train.batch_sizes()[0], free_bytes()
    if (needed := fixed + each * size) > free:
        fitting = (_USABLE * free - fixed) / each / size if each else 0
        log.warning(
            "A step may need about %.1f GB of memory, and %.1f GB are free. %s",
            *(needed / _GB, free / _GB, smaller_parts(job, fitting)),
        )


def smaller_parts(job: Job, share: float = 0.5) -> str:
    """Say how to take the same batches with no more than this `share` of a part's memory."""
    size, parts = job.train.loader.batch_size_per_card, job.settings.accumulate_steps
    divisor = next((n for n in range(2, size + 1) if size % n == 0 and n * share >= 1), None)
    if not divisor:
        return "Use smaller inputs or a smaller network."
    return (
        "Take the same batches in smaller parts, with -o Global.accumulate_steps="
        f"{parts * divisor} Train.loader.batch_size_per_card={size // divisor}"
    )


def bytes_a_sample(learner: Learner, batches: TrainBatches) -> int:
    """Add up what the layers put out for one sample, as a backward pass keeps about all of that."""
    epoch, start, indices, _ = batches.plan.batch(0)
    sizes: list[int] = []
    # What is wrong with the sample or the network is for the first step to report.
    with ExitStack() as stack, suppress(Exception), silenced():
        for layer in learner.trained.sublayers():
            if not layer.sublayers() or any(_has_weights(child) for child in layer.children()):
                hook = layer.register_forward_post_hook(lambda *call: sizes.append(_size(call[2])))
                stack.callback(hook.remove)
        learner.model.eval()
        alone = replace(batches, shard=(0, 1, 1), compact=False)
        [(batch, _)], _ = alone((0, epoch, start, indices[:1], 0))
        sizes.append(sum(getattr(value, "nbytes", 0) for value in batch.values()))
        device.infer(learner.trained, batch)
    return sum(sizes) // (2 if learner.settings.use_amp and not device.on_cpu() else 1)


def free_bytes() -> int:
    """Find what is left for this rank, on its GPU or else in the machine and its cgroup."""
    if not device.on_cpu():
        cuda = paddle.device.cuda
        return int(cuda.get_device_properties().total_memory - cuda.memory_allocated())
    free = psutil.virtual_memory().available // runtime.local_ranks()
    for name in ("memory.max", "memory/memory.limit_in_bytes"):  # versions 2 and 1
        with suppress(OSError, ValueError):  # absent, or "max"
            limit = int(Path("/sys/fs/cgroup", name).read_text()) // runtime.local_ranks()
            free = min(free, max(0, limit - psutil.Process().memory_info().rss))
    return free


def _has_weights(layer: Any) -> bool:
    return bool(layer.parameters(include_sublayers=False))


def _size(values: Any) -> int:
    tensors = (one for one in paddle.utils.flatten(values) if isinstance(one, paddle.Tensor))
    return sum(int(tensor.size) * tensor.element_size() for tensor in tensors)
