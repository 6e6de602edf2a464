"""What an `Affine` does to each field of a sample, and the way back for predictions."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from taskkit import Batch, Sample, UserError, counted
from taskkit_plugins.vision.geometry.affine import Affine, Fill
from taskkit_plugins.vision.geometry.boxes import areas, clip

FIELDS = {"boxes": "boxes", "polys": "polygons", "points": "points", "mask": "mask"}
FIELDS |= {"instances": "ids", "instance_ids": "values"}
FIELDS |= dict.fromkeys(("class_ids", "ignored", "texts", "ignore_tags"), "values")
"""Key -> kind. A sample's own `fields` add to these. Maps aside, each has a row per object."""
_DECIDES = "boxes", "polygons", "points"  # the first that a sample has says which objects are seen
VOID = 255
"""The class index of pixels that neither the loss nor the metric counts."""
TILES = "tiles"
"""The key in `meta` of an image that goes through the network in windows."""
_MAPS = {"mask": VOID, "ids": 0}  # the kinds that have a value per pixel, and what pads each


def warp(sample: Sample, affine: Affine, fill: Fill = 0, min_visible: float = 0.0) -> Sample:
    """The sample with its image and every field moved.

    An object that leaves the picture is dropped from all fields. Boxes are clipped, and one with
    less than `min_visible` left becomes `ignored`. Polygons stay whole.
    """
    moved = move_labels(sample, affine, min_visible)
    return moved | {"image": affine.image(sample["image"], fill)}


def move_labels(sample: Sample, affine: Affine, min_visible: float = 0.0) -> Sample:
    """Like `warp`, for a sample whose image has been moved already."""
    declared = FIELDS | sample["fields"] if "fields" in sample else FIELDS
    kinds = {key: declared[key] for key in sample if key in declared}
    moved = {**sample}
    low, high, seen = affine.window[:2], affine.window[2:], {}
    for key, kind in kinds.items():
        if kind in _MAPS:
            if sample[key].shape[:2] != affine.source:
                raise UserError(
                    f"{key} is not of its image's size. A geometric transform belongs before "
                    "NormalizeImage and ToCHWImage, and a random one belongs in Train."
                )
            moved[key] = affine.image(sample[key], _MAPS[kind], "nearest")
        elif kind == "boxes":
            whole = affine.boxes(sample[key])
            moved[key] = np.minimum(np.maximum(whole, low * 2), high * 2, dtype=whole.dtype)
            seen[kind] = (left := areas(moved[key])) > 0
            if min_visible and key == "boxes":
                cut = left < min_visible * areas(whole)
                moved["ignored"] = cut | sample.get("ignored", False)
                kinds = kinds | {"ignored": "values"}
        elif kind == "polygons":
            moved[key] = polygons = affine.points(sample[key])
            outlines = polygons.transpose(1, 2, 0).copy()  # the first axis is the quick one
            seen[kind] = ((low < outlines.max(0).T) & (high > outlines.min(0).T)).all(axis=1)
        elif kind == "points":
            points = sample[key]
            if affine.determinant < 0:
                points = _mirrored(points, sample.get("mirror", ()))
            places = affine.points(points[..., :2])
            inside = ((places >= low) & (places <= high)).all(axis=2)
            moved[key] = np.dstack([places, points[..., 2] * inside])
            seen[kind] = moved[key][..., 2].any(axis=1)
        elif kind not in ("values", None):
            raise UserError(f"fields: {key} is {kind!r}; use one of {sorted({*FIELDS.values()})}.")
    if seen and not (kept := seen[min(seen, key=_DECIDES.index)]).all():
        for key in (key for key, kind in kinds.items() if kind not in (*_MAPS, None)):
            if len(rows := moved[key]) != len(kept):
                raise UserError(
                    f"{key} has {counted(len(rows), 'row')} for {counted(len(kept), 'object')}. "
                    f"Give it one for each, or add fields: {{{key!r}: None}} to the sample to "
                    "leave it alone."
                )
            moved[key] = rows[kept] if isinstance(rows, np.ndarray) else [*compress(rows, kept)]
    return moved


def _mirrored(points: np.ndarray, mirror: Sequence[int]) -> np.ndarray:
    if sorted(mirror) != [*range(points.shape[1])]:
        raise UserError(
            f"a sample with points needs `mirror` to be flipped: for each of its {points.shape[1]} "
            "points, the index of its twin on the other side, or its own."
        )
    return points[:, list(mirror)]


def shape_of(affine: Affine) -> np.ndarray:
    """PaddleOCR's `shape`: the source's height and width, and the factor of each."""
    return np.array([*affine.source, affine.matrix[1][1], affine.matrix[0][0]])


def to_source(places: np.ndarray, batch: Batch, index: int) -> np.ndarray:
    """Take points [..., 2 or 3] or boxes [count, 4] from the network's input back to the batch's
    image `index`, as it was read, and clip them to it."""
    if places.shape[-1] == 3:
        return np.concatenate([to_source(places[..., :2], batch, index), places[..., 2:]], axis=-1)
    if TILES in batch["meta"][index]:
        raise UserError("This PostProcess does not join tiles. Add -o Global.tile=null.")
    affine, shapes = batch["meta"][index].get("affine"), batch.get("shape")
    # A transform from outside the kit can only say what it did in `shape`.
    if shapes is not None and not (affine and np.array_equal(shapes[index], shape_of(affine))):
        height, width, down, across = shapes[index]
        affine = Affine((height, width)).then(((across, 0, 0), (0, down, 0)))
    if affine is None:
        raise UserError(
            "PostProcess needs to know how the image was scaled: list the task's resize, such as "
            "ResizeToFit or DetResizeForTest, in Eval.dataset.transforms, or keep shape."
        )
    (a, b, x), (c, d, y) = affine.matrix
    if b or c or a < 0 or d < 0:
        back = affine.inverse()
        places = back.boxes(places) if places.shape[-1] == 4 else back.points(places)
    else:  # divide, since multiplying by the inverse can round a half pixel the other way
        places = ((places.reshape(-1, 2) - (x, y)) / np.array([a, d])).reshape(places.shape)
    return clip(places, *affine.source)
