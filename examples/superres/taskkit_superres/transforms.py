"""From a pair of images to the network's planes: channels first, from -0.5 to 0.5."""

from dataclasses import dataclass

import numpy as np
from pydantic import PositiveInt

from taskkit import Context, Sample, SkipSample
from taskkit_superres.data import Scale, bicubic


def to_planes(image: np.ndarray) -> np.ndarray:
    return image.transpose(2, 0, 1).astype(np.float32, order="C") / 255 - 0.5


def from_planes(planes: np.ndarray) -> np.ndarray:
    return ((planes.transpose(1, 2, 0) + 0.5) * 255).round().clip(0, 255).astype(np.uint8)


@dataclass
class RandomPatch:
    """A square of `size` small pixels and the target's matching one, turned and flipped."""

    size: PositiveInt = 24
    scale: Scale = 2
    skip_in_prediction = True

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        room = np.array(sample["image"].shape[:2]) - self.size
        if room.min() < 0:
            raise SkipSample("the image is smaller than a patch; lower RandomPatch.size")
        top, left, turns, flip = ctx.rng.integers([*(room + 1), 4, 2])

        def patch(image: np.ndarray, k: int) -> np.ndarray:
            cut = image[k * top : k * (top + self.size), k * left : k * (left + self.size)]
            return np.rot90(cut[::-1] if flip else cut, turns)

        image, target = patch(sample["image"], 1), patch(sample["target"], self.scale)
        return sample | {"image": image, "target": target}


@dataclass
class ToPlanes:
    """Also adds the `bicubic` enlargement, which the network corrects and the metric compares."""

    scale: Scale = 2

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        image = sample["image"]
        enlarged = bicubic(image, self.scale * image.shape[0], self.scale * image.shape[1])
        return sample | {"image": to_planes(image), "bicubic": to_planes(enlarged)}


class EncodeTarget:
    skip_in_prediction = True

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        return sample | {"truth": to_planes(sample["target"])}
