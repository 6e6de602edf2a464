"""Detection labels as arrays."""

import numpy as np

from taskkit import Context, Sample
from taskkit_plugins.vision.labels import parse_regions
from taskkit_plugins.vision.transforms import size_of


class DetLabelEncode:
    """Turns `label` into `polys` [count, points, 2], `texts` and `ignore_tags`."""

    skip_in_prediction, reads_pixels = True, False

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        polygons, texts, ignored = parse_regions(sample["label"], size_of(sample), ctx.note)
        return {**sample, "polys": polygons, "texts": texts, "ignore_tags": ignored}


def too_small(polygons: np.ndarray, min_text_size: float) -> np.ndarray:
    return np.ptp(polygons, axis=1).min(axis=1) < min_text_size
