"""Large images, a window at a time: one at random in training, and all of them after."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from taskkit import Batch, Context, Sample, Shared, log
from taskkit_plugins.vision.geometry import Affine, Window, windows
from taskkit_plugins.vision.geometry.fields import TILES
from taskkit_plugins.vision.images import image_of, probe
from taskkit_plugins.vision.images.bands import GREY
from taskkit_plugins.vision.images.parts import read_window
from taskkit_plugins.vision.images.pyramid import Pyramid, moved
from taskkit_plugins.vision.images.sources import ImageSource
from taskkit_plugins.vision.transforms.pixels import Decoded, DecodeImage

Tile = Annotated[int, Field(ge=64, le=8192)] | Literal["auto"] | None
_ON_AN_OBJECT = 0.7  # of training windows, since a large image may be mostly empty


@dataclass
class DecodeTiles(DecodeImage):
    """Turns `image` into an array. With `tile`, that is only a window of that many pixels a side,
    which later steps treat as an image: a random one in training, and each in turn after it.

    `auto` takes the side that the task derived, if any. Each loading process keeps up to
    `cache_mb` of decoded files.
    """

    tile: Shared[Tile] = None
    training_tile: Shared[int | None] = None

    def _decode(self, sample: Sample, ctx: Context) -> Sample:
        side = self.training_tile if self.tile == "auto" else self.tile
        if not side:
            return super()._decode(sample, ctx)
        source = image_of(sample)
        size = probe(source)
        extent: Any = np.minimum(size, side)
        room, corner = size - extent, (size - extent) // 2
        if ctx.mode == "train":
            corner = ctx.rng.integers(room + 1)
            if (centre := _an_object(sample, ctx)) is not None:
                corner = (centre - extent * ctx.rng.random(2)).clip(0, room).astype(int)
        (top, left), (bottom, right) = corner.tolist(), (corner + extent).tolist()
        tiles = Tiles(self, source, size, side, ctx.prepare)
        part, window = tiles.cut((left, top, right, bottom), lambda: self.whole(source, ctx, True))
        meta = {"window": window} | ({} if ctx.mode == "train" else {TILES: tiles})
        return part.into(sample | {"meta": sample["meta"] | meta}, ctx)


def _an_object(sample: Sample, ctx: Context) -> np.ndarray | None:
    """Most of the time, the y and x of the middle of one of the label's boxes."""
    if not isinstance(label := sample.get("label"), Mapping):
        return None
    with suppress(TypeError, ValueError, LookupError, AttributeError):  # the encoder names a fault
        boxes = label["boxes"] if "boxes" in label else [mask.box for mask in label["masks"]]
        boxes = np.array(boxes, float).reshape(-1, 2, 2)
        if ctx.rng.random() < _ON_AN_OBJECT:
            return np.nan_to_num(ctx.rng.choice(boxes).mean(axis=0)[::-1])
    return None


@dataclass
class Tiles:
    """An image that has yet to be read. A post-processor's `infer` finds it in `meta["tiles"]`."""

    decoder: DecodeImage
    source: ImageSource
    size: tuple[int, int]
    side: int
    prepare: Callable[[Sample], Sample]

    def batches(self, overlap: float, name: str) -> Iterator[tuple[Window, Batch]]:
        """Give each window with its batch of one. Those of a large TIFF are read one by one."""
        ctx = Context(np.random.default_rng(0), "predict", source=name)
        kept: list[Decoded] = []

        def whole() -> Decoded:
            kept[:] = kept or [self.decoder.whole(self.source, ctx)]
            return kept[0]

        for window in windows(self.size, self.side, overlap):
            part, _ = self.cut(window.box, whole)
            sample = self.prepare(part.into({"meta": {"source": name}}, ctx))
            yield window, {key: _as_batch(value) for key, value in sample.items()}
        for cause in () if kept else ctx.problems.causes:  # a whole image's losses are told already
            log.warning("%s: %s", name, cause)

    def cut(self, box: tuple[int, ...], whole: Callable[[], Decoded]) -> tuple[Decoded, Affine]:
        """Decode a window, and say where it lies. One of a small image is padded to its scale."""
        left, top, right, bottom = box
        size = bottom - top, right - left
        frame = size if max(size) == self.side else (size[0], self.side)
        window = Affine(self.size).crop(left, top, frame)
        if (pixels := read_window(self.source, (left, top, right, bottom))) is None:
            part, move = whole(), window
        else:
            part, move = self.decoder.decoded(pixels), Affine(size).crop(0, 0, frame)
        no_data = None if part.no_data is None else move.image(part.no_data.view(np.uint8)) > 0
        return Decoded(moved(part.image, move, GREY), no_data, part.losses), window


def _as_batch(value: Any) -> Any:
    return value[None] if isinstance(value, np.ndarray) else [value]


def size_of(sample: Sample) -> tuple[int, int]:
    """The height and width of the image that a sample's labels belong to."""
    if window := sample.get("meta", {}).get("window"):
        return window.source
    if isinstance(image := sample.get("image"), np.ndarray | Pyramid):
        return image.shape[0], image.shape[1]
    return probe(image_of(sample))
