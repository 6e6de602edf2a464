"""What transforms build on."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from taskkit import Context, Sample, Transform, UserError
from taskkit_plugins.vision.geometry import Affine, move_labels
from taskkit_plugins.vision.geometry.fields import shape_of
from taskkit_plugins.vision.images.bands import GREY
from taskkit_plugins.vision.images.pyramid import Pyramid, moved

Share = Annotated[float, Field(ge=0, le=1)]
PositiveShare = Annotated[float, Field(gt=0, le=1)]


def happens(step: Any, sample: Sample, ctx: Context) -> bool:
    """True with the chance `step.prob`. Refuses an augmentation that is listed out of place."""
    if ctx.mode == "eval":
        raise UserError(f"{type(step).__name__} augments, so it belongs in Train only.")
    kind = np.float32 if "bands" in sample.get("meta", ()) else np.uint8
    if getattr(sample["image"], "dtype", None) != kind:
        raise UserError(f"{type(step).__name__} belongs after DecodeImage and before normalising.")
    return ctx.rng.random() < step.prob


class Geometric(Transform):
    """A transform that only chooses an `Affine`. Steps in a row resample once in training.

    Outside training, one that is not skipped in prediction moves the image alone and notes the
    map for `to_source`. The labels stay in the source's pixels, where predictions are scored.
    """

    fill: float = GREY
    """The grey of what the image does not cover."""
    min_visible = 0.0
    """A box with less than this share left becomes `ignored`."""
    needs: Mapping[str, str] = {}
    """Key -> the transform that makes it. Labels that are read later would not have moved."""
    scored_in_source = True
    """False moves the labels outside training too."""
    adds_shape = False
    """Whether to add `shape`: the source's height and width, and the factor of each."""

    def plan(self, affine: Affine, sample: Sample, ctx: Context) -> Affine:
        """`affine` with this step added. It holds the steps before, which `sample` has not had."""
        raise NotImplementedError

    def fuse(self, following: object) -> "Geometric | None":
        if isinstance(following, Geometric) and following.fill == self.fill:
            return _Chain(self, following)
        return None

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        augments = ctx.mode == "train" or self.skip_in_prediction
        for key, maker in self.needs.items():
            if augments and key not in sample:
                raise UserError(
                    f"the sample has no {key} yet; list {maker} right after DecodeImage."
                )
        if not isinstance(image := sample["image"], np.ndarray | Pyramid):
            raise UserError("the image is not decoded yet; list DecodeImage first.")
        start = Affine((image.shape[0], image.shape[1]))
        affine = self.plan(start, sample, ctx)
        if self.scored_in_source and not augments:
            sample = {**sample, "image": moved(image, affine, self.fill)}
        elif affine is not start or isinstance(image, Pyramid):
            sample = move_labels(sample, affine, self.min_visible)
            sample["image"] = moved(image, affine, self.fill)
        if not augments:
            meta = sample.get("meta", {})
            affine = meta["affine"].then(affine.matrix, affine.size) if "affine" in meta else affine
            sample = {**sample, "meta": {**meta, "affine": affine}}
        shaped = self.adds_shape or ("shape" in sample and not augments)
        return {**sample, "shape": shape_of(affine)} if shaped else sample


class _Chain(Geometric):
    def __init__(self, first: Geometric, second: Geometric) -> None:
        self.first, self.second, self.fill = first, second, first.fill
        self.needs = {**first.needs, **second.needs}
        self.min_visible = max(first.min_visible, second.min_visible)
        self.adds_shape = first.adds_shape or second.adds_shape

    def plan(self, affine: Affine, sample: Sample, ctx: Context) -> Affine:
        return self.second.plan(self.first.plan(affine, sample, ctx), sample, ctx)

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        if ctx.mode == "train":
            return super().__call__(sample, ctx)
        return self.second(self.first(sample, ctx), ctx)
