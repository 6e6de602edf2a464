"""Geometry. In training the mask moves with its image; in evaluation it stays as it is."""

from dataclasses import dataclass

from pydantic import PositiveInt

from taskkit import Context, Sample, Shared, SkipSample
from taskkit_plugins.vision import transforms
from taskkit_plugins.vision.geometry import Affine
from taskkit_plugins.vision.transforms import Geometric

_FAR_LARGER, _MOST_ENLARGED = 4, 16_000_000
_NEEDS = {"mask": "DecodeMask"}


class RandomWarp(transforms.RandomWarp):
    __doc__, needs = transforms.RandomWarp.__doc__, _NEEDS


@dataclass
class Rescale(Geometric):
    """Resizes so that the shorter side is `short_side`, or not at all if that is null.

    With `same_scale`, every image changes by the factor that the typical training image does, as
    maps and slides need. Outside training, the sides then go to multiples of `multiple`.
    """

    typical_side: Shared[PositiveInt]
    short_side: Shared[PositiveInt | None] = None
    same_scale: Shared[bool] = False
    multiple: PositiveInt = 32
    needs = _NEEDS

    def plan(self, affine: Affine, sample: Sample, ctx: Context) -> Affine:
        size = affine.size
        side = self.typical_side if self.same_scale else min(size)
        factor = self.short_side / side if self.short_side else 1
        if self.short_side and side > _FAR_LARGER * self.typical_side:
            ctx.note(
                f"an image over {_FAR_LARGER} times the usual training size is shrunk to match; "
                "if it shows more ground at the same scale, add -o Global.same_scale=true"
            )
        unit = 1 if ctx.mode == "train" else self.multiple
        height, width = (max(1, int(length * factor / unit + 0.5)) * unit for length in size)
        if height * width > max(size[0] * size[1], _MOST_ENLARGED):
            raise SkipSample(
                "the image is too long and thin to enlarge to Global.short_side; cut it into parts"
            )
        return affine.resize((height, width), "area" if factor < 0.75 else "linear")
