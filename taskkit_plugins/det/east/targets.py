"""EAST's training targets."""

import cv2
import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from taskkit import Context, Sample
from taskkit_plugins.det.augment import EastRandomCropData
from taskkit_plugins.det.east import STRIDE
from taskkit_plugins.det.labels import too_small
from taskkit_plugins.det.raster import fill
from taskkit_plugins.vision.geometry import corners, order_quads, signed_areas
from taskkit_plugins.vision.transforms import NormalizeImage, Share

_SHRINK = 0.3  # of a quad's short side, from each edge


class MakeQuadMaps:
    """Adds EAST's targets, at a quarter of the image's size: `score_map`, 1 on shrunk text;
    `geo_map`, eight corner offsets and their eight weights; and `training_mask`, 0 on don't-care
    and tiny text."""

    skip_in_prediction = True

    def __init__(self, min_text_size: NonNegativeFloat = 10) -> None:
        self.min_text_size = min_text_size

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        polygons = np.asarray(sample["polys"], np.float32)
        ignored = sample["ignore_tags"] | too_small(polygons, self.min_text_size)
        size = np.array(sample["image"].shape[1::-1])
        cared = np.flatnonzero(~ignored)
        quads = _as_quads(polygons[cared], ctx)
        longest = np.linalg.norm(quads - np.roll(quads, 1, axis=1), axis=2).max(axis=1)
        short = signed_areas(quads) / longest
        owners = _owners(quads, short, -(-size[::-1] // STRIDE))
        rows, columns = np.nonzero(owners >= 0)
        owner = owners[rows, columns]

        whole = ((quads >= 0) & (quads <= size)).all(axis=(1, 2))
        lost = whole & (np.bincount(owner, minlength=len(quads)) == 0)
        ignored[cared[lost]] = True
        ctx.note("a region is too thin for EAST, or under another; it is ignored", int(lost.sum()))
        ctx.note(
            "a region is longer than the training image, so EAST cannot learn its length; "
            "enlarge the crop, or scale the pages down",
            int((np.ptp(polygons[cared], axis=1) > size + 1).any(axis=1).sum()),
        )

        geometry = np.zeros((16, *owners.shape), np.float32)
        points = np.stack([columns, rows], axis=1)[:, None] * STRIDE
        geometry[:8, rows, columns] = (points - quads[owner]).reshape(-1, 8).T
        # Where a crop has cut a corner off, nothing in the image says where it is.
        seen = ((quads > -STRIDE) & (quads < size + STRIDE)).all(axis=2)
        weights = seen.repeat(2, axis=1) / np.maximum(short, STRIDE)[:, None]
        geometry[8:, rows, columns] = weights[owner].T
        mask, zeros = np.ones(owners.shape, np.float32), np.zeros(ignored.sum())
        fill(mask, polygons[ignored] / STRIDE, zeros, zeros)
        mask[rows, columns] = 1
        score = (owners >= 0).astype(np.float32)
        maps = {"score_map": score[None], "geo_map": geometry, "training_mask": mask[None]}
        return {**sample, **maps, "ignore_tags": ignored}


def _as_quads(polygons: np.ndarray, ctx: Context) -> np.ndarray:
    quads = np.empty((len(polygons), 4, 2), np.float32)
    for index, outline in enumerate(map(corners, polygons)):
        if len(outline) != 4 or not cv2.isContourConvex(outline):
            ctx.note("a polygon is no convex quad; EAST learns its smallest rectangle")
            outline = cv2.boxPoints(cv2.minAreaRect(outline))
        quads[index] = outline
    return order_quads(quads)


def _owners(quads: np.ndarray, short: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """The index of the shrunk quad that each cell lies in, or -1. The smaller of two wins."""
    # Shrinking leaves a band one cell thick at least, or small text would fall between the rows.
    insets = np.minimum(_SHRINK * short / STRIDE, short / STRIDE / 2 - 0.501)
    order = np.argsort(-signed_areas(quads), kind="stable")
    owners = np.full(shape, -1, np.float32)
    fill(owners, quads[order] / STRIDE, insets[order] + 0.5, order.astype(float))
    return owners.astype(int)


class EASTProcessTrain:
    """`EastRandomCropData` to `image_shape` (height, width), `MakeQuadMaps`, `NormalizeImage` and
    `ToCHWImage` in one step. A share `background_ratio` of the crops looks for a part without text.
    """

    skip_in_prediction = True

    def __init__(
        self,
        image_shape: tuple[PositiveInt, PositiveInt] = (512, 512),
        background_ratio: Share = 0.125,
        min_crop_side_ratio: Share = 0.1,
        min_text_size: NonNegativeFloat = 10,
    ) -> None:
        self.crop = EastRandomCropData(image_shape[::-1], 50, min_crop_side_ratio)
        self.crop.background_ratio = background_ratio
        self.min_text_size = min_text_size
        self.maps = MakeQuadMaps(min_text_size)
        self.normalize = NormalizeImage(order="hwc")

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        return self.normalize.planes(self.maps(self.crop(sample, ctx), ctx), ctx)
