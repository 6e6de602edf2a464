"""The transforms that every image task starts and ends with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np
from pydantic import NonNegativeInt, PositiveFloat

from taskkit import BadSample, Cache, Context, Sample, Shared, Transform, UserError, counted
from taskkit_plugins.vision.images import cache_key, decode, image_of, opened
from taskkit_plugins.vision.images.decoder import read_bands
from taskkit_plugins.vision.images.files import ImageTooLarge
from taskkit_plugins.vision.images.parts import no_data_in
from taskkit_plugins.vision.images.pyramid import LARGE_PIXELS, Pyramid
from taskkit_plugins.vision.images.sources import ImageSource, is_per_band, losses_of, range_of
from taskkit_plugins.vision.transforms.base import Geometric

_FROM_BGR = {"RGB": [cv2.COLOR_BGR2RGB], "GRAY": [cv2.COLOR_BGR2GRAY, cv2.COLOR_GRAY2BGR]}
_FROM_RGB = {"BGR": [cv2.COLOR_RGB2BGR], "GRAY": [cv2.COLOR_RGB2GRAY, cv2.COLOR_GRAY2BGR]}


class Decoded(NamedTuple):
    image: Any
    """An array, or a `Pyramid`."""
    no_data: np.ndarray | None
    losses: Sequence[str]

    def into(self, sample: Sample, ctx: Context) -> Sample:
        """Put the image in a sample. Its `meta` gets `no_data` if any, and `bands` for floats."""
        for loss in self.losses:
            ctx.note(loss)
        meta: dict[str, Any] = {} if self.no_data is None else {"no_data": self.no_data}
        meta |= {} if self.image.dtype == np.uint8 else {"bands": True}
        added = {"meta": sample.get("meta", {}) | meta} if meta else {}
        return {**sample, "image": self.image, **added}


@dataclass
class DecodeImage(Transform):
    """Turns `image` into a uint8 array of three channels or, for a model with a range for each
    band, into floats from 0 to 255.

    Each loading process keeps up to `cache_mb` of decoded files, which pays when small crops are
    cut from a few pages. Images of over four million pixels are cached on disk instead, at the
    scales that training asks for.
    """

    img_mode: Literal["BGR", "RGB", "GRAY"] = "RGB"
    channel_first: bool = False
    ignore_orientation: bool = False
    cache_mb: NonNegativeInt = 0
    cache_disk_mb: Shared[NonNegativeInt] = Cache.DEFAULT_MB
    decodes = True

    def __post_init__(self) -> None:
        self._cache: dict[Path, Decoded] = {}
        self._cached_bytes = 0
        self._disk, self._moved_next = Cache(self.cache_disk_mb), False

    def look_ahead(self, following: Sequence[Any]) -> None:
        reader = next((step for step in following if getattr(step, "reads_pixels", True)), None)
        self._moved_next = isinstance(reader, Geometric)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_cache": {}, "_cached_bytes": 0}

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        try:
            return self._decode(sample, ctx)
        except ImageTooLarge as error:
            if ctx.mode == "predict":
                raise BadSample(f"the image is {error.cause}") from None
            raise

    def _decode(self, sample: Sample, ctx: Context) -> Sample:
        return self.whole(image_of(sample), ctx, self._moved_next).into(sample, ctx)

    def whole(self, source: ImageSource, ctx: Context, to_move: bool = False) -> Decoded:
        """Like `decoded`, by way of the caches. A large image `to_move` comes as a `Pyramid`."""
        path = source if isinstance(source, Path) and ctx.mode == "train" else None
        if path and path in self._cache:
            return self._cache[path]
        if to_move and ctx.mode == "train" and not self.channel_first and _is_large(source):
            return self._as_pyramid(source)
        decoded = self.decoded(source)
        if path and self._cached_bytes + decoded.image.nbytes <= self.cache_mb << 20:
            decoded.image.flags.writeable = False
            self._cache[path] = decoded
            self._cached_bytes += decoded.image.nbytes
        return decoded

    def _as_pyramid(self, source: Any) -> Decoded:
        key = cache_key(source, self.img_mode, self.ignore_orientation)
        decoded = cache(lambda: self.decoded(source))
        if not (facts := self._disk.get(key)):
            image, no_data, losses = decoded()
            if no_data is not None:
                return decoded()
            facts = {"shape": np.array(image.shape), "losses": np.array(losses, str)}
            self._disk.put(key, facts)
        pyramid = Pyramid(tuple(facts["shape"].tolist()), lambda: decoded().image, self._disk, key)
        return Decoded(pyramid, None, facts["losses"].tolist())

    def decoded(self, source: ImageSource) -> Decoded:
        losses: list[str] = []
        if is_per_band(range_of(source)):
            losses += losses_of(source)
            image, no_data = read_bands(source, losses, self.ignore_orientation)
            change = _FROM_RGB.get(self.img_mode, ()) if image.shape[2] == 3 else ()
        else:
            image = decode(source, self.ignore_orientation, losses.append)
            no_data, change = no_data_in(source), _FROM_BGR.get(self.img_mode, ())
        for code in change:
            image = cv2.cvtColor(image, code)
        return Decoded(image.transpose(2, 0, 1) if self.channel_first else image, no_data, losses)


def _is_large(source: ImageSource) -> bool:
    if not isinstance(source, Path | str | bytes) or is_per_band(range_of(source)):
        return False
    with opened(source) as image:
        return image.width * image.height > LARGE_PIXELS


class ToCHWImage:
    """Moves the channels first."""

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        return {**sample, "image": np.ascontiguousarray(sample["image"].transpose(2, 0, 1))}


class NormalizeImage(Transform):
    """`(image * scale - mean) / std`, as float32. `order` says where the channels are."""

    def __init__(
        self,
        scale: float = 1 / 255,
        mean: tuple[float, ...] = (0.485, 0.456, 0.406),
        std: tuple[PositiveFloat, ...] = (0.229, 0.224, 0.225),
        order: Literal["hwc", "chw", ""] = "chw",
    ) -> None:
        if len(mean) != len(std):
            raise UserError("mean and std need one value per channel each.")
        if not np.isfinite([scale, *mean, *std]).all():
            raise UserError("scale, mean and std must be finite numbers.")
        self.gain = (scale / np.array(std)).astype(np.float32)
        self.offset = (-np.array(mean) / np.array(std)).astype(np.float32)
        self._tables = np.arange(256, dtype=np.float32) * self.gain[:, None] + self.offset[:, None]
        self.channel_axis = 0 if order == "chw" else 2

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        planes = self.planes(sample, ctx)["image"]
        return {**sample, "image": np.moveaxis(planes, 0, self.channel_axis)}

    def planes(self, sample: Sample, ctx: Context) -> Sample:
        """The same with the channels first, which is the quick way to compute it."""
        image = sample["image"].transpose(2, 0, 1) if self.channel_axis else sample["image"]
        gain, offset = self.gain, self.offset
        if "bands" in sample.get("meta", ()) and len(gain) == 3:
            gain, offset = self.for_bands(len(image))
        if len(image) != len(gain):
            raise UserError(
                f"NormalizeImage has {counted(len(self.gain), 'mean')} for an image of shape "
                f"{list(sample['image'].shape)}. Check its order (hwc or chw) and mean."
            )
        planes = np.empty(image.shape, np.float32)
        if image.dtype == np.uint8 and self.channel_axis:
            for plane, levels, table in zip(
                planes, cv2.split(sample["image"]), self._tables, strict=True
            ):
                cv2.LUT(levels, table, plane)
        else:
            planes[:] = image.astype(np.float32) * gain[:, None, None] + offset[:, None, None]
        return {**sample, "image": planes}

    def for_bands(self, count: int) -> list[np.ndarray]:
        """The gain and the offset for so many bands. Those beyond the listed get their mean."""
        more = max(0, count - len(self.gain))
        return [np.pad(own, (0, more), "mean")[:count] for own in (self.gain, self.offset)]

    def fuse(self, following: object) -> Callable[[Sample, Context], Sample] | None:
        return self.planes if type(following) is ToCHWImage and self.channel_axis == 2 else None
