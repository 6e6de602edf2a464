"""Pasting text regions from one page onto another, under PaddleOCR's name."""

import cv2
import numpy as np

from taskkit import Context, Sample, UserError
from taskkit_plugins.vision.geometry import Affine, stack_polygons
from taskkit_plugins.vision.transforms import Share

_MOST, _TRIES = 30, 50
_GAP = 2  # pixels kept free round every region
_BITS = 4  # OpenCV draws at fixed-point coordinates


class CopyPaste:
    """Pastes the share `objects_paste_ratio` of another page's text regions (1 to 30), each turned
    by any angle, where this page has no region. One that finds no such place is not pasted."""

    skip_in_prediction = True

    def __init__(self, objects_paste_ratio: Share = 0.2) -> None:
        self.ratio = objects_paste_ratio

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        if "polys" not in sample or not isinstance(sample["image"], np.ndarray):
            raise UserError("list CopyPaste after DecodeImage and DetLabelEncode.")
        if not self.ratio:
            return sample
        other = ctx.other()
        usable = np.flatnonzero(~other["ignore_tags"])
        count = np.clip(int(self.ratio * len(usable)), 1, _MOST)
        image, polygons, texts = sample["image"].copy(), [*sample["polys"]], [*sample["texts"]]
        taken = np.zeros(image.shape[:2], np.uint8)
        for polygon in polygons:
            _cover(taken, polygon, _GAP)
        for index in ctx.rng.permutation(usable)[:count]:
            patch, polygon = _turned(other["image"], other["polys"][index], ctx.rng.uniform(0, 360))
            inside = _cover(np.zeros(patch.shape[:2], np.uint8), polygon) > 0
            if place := _free_place(taken, inside, ctx.rng):
                rows, columns = place
                image[place][inside] = patch[inside]
                polygons.append(polygon + np.array([columns.start, rows.start], np.float32))
                texts.append(other["texts"][index])
                _cover(taken, polygons[-1], _GAP)
        ignored = np.pad(sample["ignore_tags"], (0, len(polygons) - len(sample["polys"])))
        labels = {"polys": stack_polygons(polygons), "texts": texts, "ignore_tags": ignored}
        return {**sample, "image": image, **labels}


def _turned(image: np.ndarray, polygon: np.ndarray, angle: float) -> tuple[np.ndarray, np.ndarray]:
    """The box round the turned region, and the region's outline in it."""
    turn = Affine(image.shape[:2]).rotate(angle, (2 * max(image.shape),) * 2)
    turned = turn.points(polygon)
    width, height = np.ceil(np.ptp(turned, axis=0)).clip(1).astype(int).tolist()
    left, top = corner = turned.min(axis=0)
    patch = turn.crop(float(left), float(top), (height, width)).image(image, "edge")
    return patch, turned - corner


def _cover(mask: np.ndarray, polygon: np.ndarray, margin: int = 0) -> np.ndarray:
    outline = [np.round((polygon - 0.5) * 2**_BITS).astype(np.int32)]
    if margin:
        cv2.polylines(mask, outline, True, (1,), 2 * margin + 1, shift=_BITS)
    return cv2.fillPoly(mask, outline, (1,), shift=_BITS)


def _free_place(
    taken: np.ndarray, inside: np.ndarray, rng: np.random.Generator
) -> tuple[slice, slice] | None:
    room = np.subtract(taken.shape, inside.shape) + 1
    for top, left in rng.integers(room, size=(_TRIES, 2)) if room.min() > 0 else ():
        place = slice(top, top + inside.shape[0]), slice(left, left + inside.shape[1])
        if not taken[place][inside].any():
            return place
    return None
