"""Transform samples and collate them into batches."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from taskkit.components import Batch, Context, Mode, Sample, optional
from taskkit.errors import SkipSample, UserError
from taskkit.problems import Problems

KEPT = "kept"
"""The key in `meta` that names fields which a method added, and no config lists."""
_LARGE_BYTES = 4 << 20


class KeepKeys:
    """Keeps the named fields, in any order, and `meta`."""

    def __init__(self, keep_keys: list[str]) -> None:
        self.keep_keys = [*keep_keys, "meta"]

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        missing = [key for key in self.keep_keys if key not in sample]
        if missing and ctx.mode != "predict":
            raise UserError(
                f"KeepKeys lists {', '.join(missing)}, but the transforms before it give only "
                f"{', '.join(sample)}. Correct the name, or add the transform that makes it."
            )
        keys = [*self.keep_keys, *sample.get("meta", {}).get(KEPT, ())]
        return {key: sample[key] for key in keys if key in sample}


class Pipeline:
    def __init__(self, mode: Mode, transforms: list[Any], batch_transforms: list[Any]) -> None:
        self.mode, self.transforms, self.batch_transforms = mode, transforms, batch_transforms
        self._steps: list[Any] = []
        for at, transform in enumerate(transforms, 1):
            optional(transform, "look_ahead")(transforms[at:])
            fuse = optional(self._steps[-1], "fuse") if self._steps else None
            if fused := fuse and fuse(transform):
                self._steps[-1] = fused
            else:
                self._steps.append(transform)

    def run(
        self,
        sample: Sample,
        ctx: Context,
        draw: Callable[[], Sample] | None = None,
        stop: int | None = None,
        start: int = 0,
    ) -> Sample:
        """Apply the transforms from `start` to `stop`. `draw` gives `ctx.other` raw samples."""
        ctx.source = sample["meta"]["source"]
        for position, step in enumerate(self._steps[start:stop], start):
            ctx.other = lambda at=position: self._other(ctx, draw, at)  # type: ignore[misc]
            ctx.prepare = partial(self._prepare, position + 1)
            try:
                sample = step(sample, ctx)
                sample.setdefault("meta", {"source": ctx.source})
            except SkipSample:
                raise
            except UserError as error:
                raise UserError(f"{ctx.source}: {error}") from None
            except Exception as error:
                raise RuntimeError(f"{ctx.source}: {type(step).__name__} failed") from error
        return sample

    def _prepare(self, start: int, sample: Sample) -> Sample:
        steps = [step for step in self._steps[start:] if not optional(step, "skip_in_prediction")]
        ctx = Context(np.random.default_rng(0), "predict")
        return Pipeline("predict", steps, []).run(sample, ctx)

    def _other(self, ctx: Context, draw: Callable[[], Sample] | None, stop: int) -> Sample:
        if draw is None:
            raise UserError("a transform that mixes samples belongs in Train only.")
        for _ in range(100):
            try:  # its faults are counted when its own turn comes
                return self.run(draw(), replace(ctx, problems=Problems()), draw, stop)
            except SkipSample:
                continue
        raise SkipSample("found no usable sample to mix with")

    def finish(self, samples: list[Sample], ctx: Context) -> list[Sample]:
        for transform in self.batch_transforms:
            samples = transform(samples, ctx)
        return samples


def collate(samples: Sequence[Sample]) -> Batch:
    """Stack the fields that are numeric and of one shape. The others stay per-sample lists."""
    batch: Batch = {}
    for key in dict.fromkeys(key for sample in samples for key in sample):
        values: list[Any] = [sample.get(key) for sample in samples]
        numeric = all(isinstance(v, np.ndarray | np.generic | int | float) for v in values)
        if numeric and len({np.shape(value) for value in values}) == 1:
            stacked = np.stack(values)
            batch[key] = stacked.astype("float32") if type(values[0]) is float else stacked
        else:
            batch[key] = values
    return batch


def rows_of(fields: Mapping[str, Any], rows: list[int], size: int) -> dict[str, Any]:
    """Pick some of the `size` samples in a batch, or in a network's outputs."""

    def pick(value: Any) -> Any:
        has_rows = isinstance(value, list) or isinstance(value, np.ndarray) and value.ndim > 0
        if not has_rows or len(value) != size:
            return value
        return [value[row] for row in rows] if isinstance(value, list) else value[rows]

    return {key: pick(value) for key, value in fields.items()}


def by_shape(samples: Sequence[Sample], inputs: Sequence[str]) -> list[Batch]:
    """Batches whose inputs stack without padding, so that no result depends on its neighbours.

    A very large sample goes alone. It keeps a device busy, and a batch of them might not fit.
    """
    batches = []
    for group in same_shapes(samples, inputs):
        alone = sum(getattr(group[0].get(key), "nbytes", 0) for key in inputs) > _LARGE_BYTES
        batches += [collate([sample]) for sample in group] if alone else [collate(group)]
    return batches


def same_shapes(samples: Sequence[Sample], keys: Sequence[str]) -> list[list[Sample]]:
    groups: dict[Any, list[Sample]] = {}
    for sample in samples:
        shapes = tuple(getattr(sample.get(key), "shape", None) for key in keys)
        groups.setdefault(shapes, []).append(sample)
    return list(groups.values())
