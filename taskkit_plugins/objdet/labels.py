"""From the label that a dataset gives to sound boxes.

A raw label is `{"boxes": rows of left, top, right, bottom in pixels, "names": a class each}`.
It may add the flags `crowd` and `difficult` per box, and the `size` (height, width) that its
file states. With `masks`, a `Patch` or an array of the image's size each, it needs no boxes.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from taskkit import BadSample, Context, Dataset, Problems, Sample, Shared, SkipSample, UserError
from taskkit_plugins.vision.geometry import areas, clip, move_labels
from taskkit_plugins.vision.images import image_of, probe
from taskkit_plugins.vision.labels import (
    Patch,
    class_name,
    limit_boxes,
    readable,
    source_of,
    take_notes,
)
from taskkit_plugins.vision.transforms import size_of

_SLACK = 1.0  # pixels past an edge that come from rounding, or from counting from 1
_MIN_VISIBLE = 0.4
_MEASURED = 1000
_MEASURED_GENERATED = 200
FLAGS = (
    ("crowds", "a crowd", "Global.learn_crowds"),
    ("difficult", "difficult", "Global.learn_difficult"),
)
"""For `Objects.crowd` and `difficult`: their row in `check`, their name and their key."""


class Objects(NamedTuple):
    boxes: np.ndarray
    names: list[str]
    crowd: np.ndarray
    difficult: np.ndarray
    masks: Sequence[Patch] = ()

    def take(self, kept: np.ndarray) -> "Objects":
        names, masks = list(compress(self.names, kept)), list(compress(self.masks, kept))
        return Objects(self.boxes[kept], names, self.crowd[kept], self.difficult[kept], masks)

    @property
    def ignored(self) -> np.ndarray:
        return self.crowd | self.difficult

    def learning(self, crowds: bool, difficult: bool) -> "Objects":
        """The same objects, with crowds, difficult ones or both as ordinary ones."""
        return self._replace(
            crowd=self.crowd & (not crowds), difficult=self.difficult & (not difficult)
        )


def read_objects(
    sample: Sample,
    size: tuple[int, int],
    classes: Collection[str],
    note: Callable[[str, int], None],
) -> Objects:
    """The objects in an image of `size` (height, width). Every repair is noted."""
    objects = _as_written(sample)
    boxes = objects.boxes

    def count(cause: str, flags: np.ndarray) -> np.ndarray:
        if flags.any():
            note(cause, int(flags.sum()))
        return flags

    if tuple(sample["label"].get("size") or size) != tuple(size):
        note(
            "a label states another size than its image has. Its boxes are used as written; "
            "check that the image was not resized or turned after labelling",
            1,
        )
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    count("a box has its corners swapped, and is put in order", (low != boxes[:, :2]).any(axis=1))
    boxes = np.hstack([low, high])
    inside = clip(boxes, *size)
    kept = ~count("a box has zero area and is left out; redraw or remove it", areas(boxes) == 0)
    kept &= ~count("a box lies outside its image and is left out", kept & (areas(inside) == 0))
    over = kept & (np.abs(boxes - inside).max(axis=1) > _SLACK)
    count("a box reaches outside its image and is clipped", over)
    boxes[over] = inside[over]
    objects = objects._replace(boxes=boxes).take(kept)
    for name in sorted(set(objects.names).difference(classes)):
        cause = f"an object is of the class {name!r}, which the model lacks"
        note(cause, objects.names.count(name))
    return objects


def _as_written(sample: Sample) -> Objects:
    label = sample.get("label")
    if not (isinstance(label, Mapping) and {"boxes", "masks"} & {*label} and "names" in label):
        raise UserError(
            'Object detection needs the label {"boxes": [[left, top, right, bottom], ...], '
            '"names": [...]}. Use VOCDataSet, COCODataSet or YOLODataSet, or return that.'
        )
    names = [class_name(name) for name in label["names"]]
    limit_boxes(len(names), source_of(sample) or "An image")
    try:
        masks = [m if isinstance(m, Patch) else Patch.around(m) for m in label.get("masks", ())]
        boxes = label["boxes"] if "boxes" in label else [mask.box for mask in masks]
        boxes = np.array(boxes, np.float64).reshape(len(names), 4)
        crowd, difficult = (
            np.array(label.get(key, [False] * len(names)), bool).reshape(len(names))
            for key in ("crowd", "difficult")
        )
    except (TypeError, ValueError, OverflowError):
        raise BadSample(
            "the label does not give four numbers, or a mask, for each object"
        ) from None
    if not (np.abs(boxes) < 1e9).all():
        raise BadSample("a box has a coordinate that is no number of pixels; correct it")
    if "" in names:
        raise BadSample("an object's class has an empty name; give it one")
    return Objects(boxes, names, crowd, difficult, masks)


class BoxLabelEncode:
    """Turns `label` into `boxes`, `class_ids` and `ignored`, which marks crowds and difficult
    objects. Evaluation also keeps the objects, untransformed, in `meta["objects"]`."""

    skip_in_prediction, reads_pixels = True, False

    def __init__(
        self,
        classes: Shared[list[str]],
        learn_crowds: Shared[bool] = False,
        learn_difficult: Shared[bool] = False,
    ) -> None:
        self.learned = learn_crowds, learn_difficult
        self.ids = {name: index for index, name in enumerate(classes)}

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        objects = read_objects(sample, size_of(sample), self.ids, take_notes(sample, ctx.problems))
        objects = objects.learning(*self.learned)
        meta = sample["meta"] | ({"objects": objects} if ctx.mode == "eval" else {})
        known = objects.take(np.array([name in self.ids for name in objects.names], bool))
        return self.encode(sample | {"meta": meta}, known, ctx)

    def encode(self, sample: Sample, objects: Objects, ctx: Context) -> Sample:
        """Add the fields for objects that are all of known classes."""
        sample = sample | {
            "boxes": objects.boxes.astype(np.float32),
            "class_ids": np.array([self.ids[name] for name in objects.names], np.int64),
            "ignored": objects.ignored,
        }
        window = sample["meta"].get("window")
        return move_labels(sample, window, _MIN_VISIBLE) if window else sample


def names_in(sample: Sample) -> list[str]:
    return _as_written(sample).names


def box_shares(dataset: Dataset, classes: list[str], learned: tuple[bool, bool]) -> np.ndarray:
    """Widths and heights of some of the boxes to learn, as shares of their image's long side."""
    notes = Problems()

    def measure(sample: Sample) -> np.ndarray:
        size = probe(image_of(sample))
        objects = read_objects(sample, size, classes, take_notes(sample, notes)).learning(*learned)
        for flags, (_, what, key) in zip((objects.crowd, objects.difficult), FLAGS, strict=True):
            if flags.any():
                cause = f"an object is marked as {what}; set {key} to learn it"
                notes.add(cause, source_of(sample), int(flags.sum()))
        boxes = objects.boxes[np.isin(objects.names, classes) & ~objects.ignored]
        return (boxes[:, 2:] - boxes[:, :2]) / max(size)

    wanted = _MEASURED_GENERATED if getattr(dataset, "generated", False) else _MEASURED
    order = np.random.default_rng(0).permutation(len(dataset)).tolist()
    faults: list[SkipSample] = []
    shares = list(islice(filter(len, readable(dataset, order, measure, faults)), wanted))
    if faults and not shares:
        raise UserError(
            f"The training data gives no box to learn, and {len(faults)} of its {len(dataset)} "
            f"samples cannot be read. First: {faults[0]}."
        )
    if not shares:
        raise UserError(
            "The training data gives no box to learn. Check that its boxes are in pixels and "
            "inside their images, and that Global.label_list, if set, spells their classes."
            + "".join(f"\n  {line}" for line in notes.lines())
        )
    return np.concatenate(shares)
