"""What the reports of image tasks share."""

from collections.abc import Sequence

from taskkit import Mark, Picture, Sample
from taskkit_plugins.vision.images import decode

THRESHOLDS = [step / 20 for step in range(1, 20)]


def picture_of(sample: Sample, marks: Sequence[Mark] = ()) -> Picture:
    """The untransformed image."""
    return Picture("image", decode(sample["image"])[..., ::-1], marks)
