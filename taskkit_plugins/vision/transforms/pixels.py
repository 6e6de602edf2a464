"""The transforms that every image task starts and ends with."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
from pydantic import NonNegativeInt, PositiveFloat

from taskkit import Context, Sample, Transform, UserError
from taskkit_plugins.vision.images import decode, image_of


@dataclass
class DecodeImage(Transform):
    """Turns `image` into a uint8 array of three channels.

    Each loading process keeps up to `cache_mb` of decoded files, which pays when small crops are
    cut from a few large pages.
    """

    img_mode: Literal["BGR", "RGB", "GRAY"] = "RGB"
    channel_first: bool = False
    ignore_orientation: bool = False
    cache_mb: NonNegativeInt = 0
    decodes = True

    def __post_init__(self) -> None:
        self._cache: dict[Path, tuple[np.ndarray, list[str]]] = {}
        self._cached_bytes = 0

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_cache": {}, "_cached_bytes": 0}

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        source = image_of(sample)
        path = source if isinstance(source, Path) and ctx.mode == "train" else None
        if path and path in self._cache:
            image, losses = self._cache[path]
        else:
            losses = []
            image = self._decode(source, losses)
            if path and self._cached_bytes + image.nbytes <= self.cache_mb << 20:
                image.flags.writeable = False
                self._cache[path] = image, losses
                self._cached_bytes += image.nbytes
        for loss in losses:
            ctx.note(loss)
        return {**sample, "image": image}

    def _decode(self, source: Any, losses: list[str]) -> np.ndarray:
        image = decode(source, self.ignore_orientation, losses.append)
        if self.img_mode == "RGB":
            image = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
        elif self.img_mode == "GRAY":
            image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
        return image.transpose(2, 0, 1) if self.channel_first else image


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
        if len(image) != len(self.gain):
            raise UserError(
                f"NormalizeImage has {len(self.gain)} means for an image of shape "
                f"{list(sample['image'].shape)}. Check its order (hwc or chw) and mean."
            )
        planes = np.empty(image.shape, np.float32)
        if image.dtype == np.uint8 and self.channel_axis:
            for plane, levels, table in zip(
                planes, cv2.split(sample["image"]), self._tables, strict=True
            ):
                cv2.LUT(levels, table, plane)
        else:
            planes[:] = (
                image.astype(np.float32) * self.gain[:, None, None] + self.offset[:, None, None]
            )
        return {**sample, "image": planes}

    def fuse(self, following: object) -> Callable[[Sample, Context], Sample] | None:
        return self.planes if type(following) is ToCHWImage and self.channel_axis == 2 else None
