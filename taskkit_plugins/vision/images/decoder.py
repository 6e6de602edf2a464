"""From a file or an array to upright 8-bit BGR, with a note of each thing that is lost."""

import io
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps, ImageSequence
from PIL.TiffImagePlugin import BITSPERSAMPLE, SAMPLESPERPIXEL

from taskkit import BadSample, log
from taskkit_plugins.vision.images import bands
from taskkit_plugins.vision.images.depth import to_8_bits
from taskkit_plugins.vision.images.files import FAULTS, name_of, opened, stream
from taskkit_plugins.vision.images.parts import fewer_bands, window_of
from taskkit_plugins.vision.images.rasters import raster_of
from taskkit_plugins.vision.images.sources import (
    Deferred,
    ImageSource,
    Pixels,
    is_per_band,
    losses_of,
    marked,
    range_of,
)
from taskkit_plugins.vision.images.transparency import on_ground

Note = Callable[[str], object]
_ENDINGS = {"JPEG": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}
_ORIENTATION, _SUBFILE_TYPE, _OVERVIEW_OR_MASK = 0x0112, 254, 0b101
_MOST_PAGES = 16
_FLAT = "an image is one flat colour after decoding, though not as stored"
_told: set[str] = set()


def decode(
    source: ImageSource, ignore_orientation: bool = False, note: Note | None = None
) -> np.ndarray:
    """The image as a height x width x 3 BGR uint8 array, which may be `source` itself.

    `note` gets a phrase for each loss. Without it, a kind of loss not yet met is logged.
    """
    losses = [*losses_of(source)]
    if is_per_band(range_of(source)):
        levels, _ = read_bands(source, losses, ignore_orientation)
        image = bands.as_picture(levels)[..., ::-1].copy()
    else:
        image = _read(source, ignore_orientation, losses)
    if image.dtype != np.uint8:
        alpha = image.shape[2:] == (4,)
        values = image[..., :3] if alpha else image
        levels = to_8_bits(values, range_of(source), losses)
        if _is_flat(levels) and not _is_flat(values):
            losses.append(f"{_FLAT}; set Global.input_range to the [low, high] of its values")
        image = np.dstack([levels, (image[..., 3] >> 8).astype(np.uint8)]) if alpha else levels
    image = _to_bgr(image, losses)
    _tell(losses, note, source)
    return image


def read_bands(
    source: ImageSource, losses: list[str], ignore_orientation: bool = False
) -> tuple[np.ndarray, np.ndarray | None]:
    """Give all the bands of an image that has a range for each, and which pixels have no data.

    The bands are in a file's order, as floats from 0 to 255. One becomes three equal ones. A model
    of one or three bands takes an 8-bit picture as it is.
    """
    ranges = range_of(source) or ()
    with raster_of(source) as raster:
        if raster and not (raster.is_picture and len(ranges) in (1, 3)):
            alpha = raster.has_alpha and raster.count != len(ranges)
            values = bands.bands_of(raster, raster.read(), alpha)
        elif isinstance(source, np.ndarray) and source.ndim in (2, 3) and source.size:
            values = np.atleast_3d(np.asarray(source))
            is_bgra = values.shape[2] == 4 != len(ranges) and values.dtype == np.uint8
            values = bands.swapped(_to_bgr(values, losses) if is_bgra else values)
        else:
            values = np.atleast_3d(_read(source, ignore_orientation, losses))
            values = _to_bgr(values, losses) if values.dtype == np.uint8 else values[..., :3]
            values = bands.swapped(values)
    if values.dtype == np.uint8 and len(ranges) in (1, 3) and values.shape[2] in (1, 3):
        ranges = [(0, 255)] * values.shape[2]
    levels, no_data = bands.scaled(values, ranges, losses)
    return levels.repeat(3, axis=2) if len(ranges) == 1 else levels, no_data


def read_deep(source: ImageSource) -> np.ndarray:
    """Like `decode`, but a deep image keeps its values, and the losses stay with the array.

    This is for a dataset that cuts or turns images, with `edit`, before `decode` gets them.
    """
    losses = [*losses_of(source)]
    image = _read(source, False, losses)
    if image.dtype == np.uint8:
        image = _to_bgr(image, losses)
    return marked(image, losses, range_of(source)) if losses or image.dtype != np.uint8 else image


def edit(image: np.ndarray, change: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
    """Call `change(image, *arguments)` on what `read_deep` gave, and keep its depth and losses."""
    if not isinstance(image, Pixels):
        return change(image, *arguments)
    usable = np.asarray(image, np.float32 if image.dtype == np.int32 else None)  # for OpenCV
    return marked(change(usable, *arguments).astype(image.dtype), image.losses, image.input_range)


def probe(source: ImageSource, note: Note | None = None) -> tuple[int, int]:
    """The upright (height, width), raising as `decode` would for a missing or cut-off file.

    A JPEG or PNG that ends properly is not decoded, so damage in its middle shows only later, and
    so do its losses. `note` gets those of any other image.
    """
    by_band = is_per_band(range_of(source))
    with raster_of(source) as raster:
        if raster and (raster.is_large or by_band or not (note or raster.is_picture)):
            raster.require_whole()
            if by_band and note:  # one pixel shows whether the bands are the model's
                decode(window_of(raster, (0, 0, 1, 1), range_of(source)), note=unsaid)
            return raster.size
    if isinstance(source, np.ndarray) and source.ndim == 3 and source.shape[2] > 4 and not note:
        return len(source), source.shape[1]
    if not isinstance(source, np.ndarray | Deferred):
        with opened(source) as image:
            if image.format in _ENDINGS and _ends_with(image, _ENDINGS[image.format]):
                # The PNG class's own getexif decodes the pixels.
                exif: Any = Image.Image.getexif(image) if _may_be_turned(image) else {}
                turned = exif.get(_ORIENTATION) in (5, 6, 7, 8)
                return (image.width, image.height) if turned else (image.height, image.width)
    height, width = decode(source, note=note or unsaid).shape[:2]
    return height, width


def unsaid(loss: str) -> None:
    """The `note` for an image whose losses are counted when it is used."""


def is_deep(source: object) -> bool:
    """Whether an image has more than 8 bits, by its header."""
    if isinstance(source, Path | str | bytes):
        with opened(source) as image:
            return image.mode.startswith(("I", "F")) or _has_deep_colours(image)
    if isinstance(source, Pixels):
        return source.dtype != np.uint8
    return isinstance(source, np.ndarray) and source.dtype == np.uint16


def _may_be_turned(image: Image.Image) -> bool:
    """Looking for an orientation takes a tenth of a small JPEG's decoding, and most have none."""
    return image.format != "JPEG" or "exif" in image.info or "xmp" in image.info


def _ends_with(image: Any, ending: bytes) -> bool:
    image.fp.seek(-len(ending), io.SEEK_END)
    return bool(image.fp.read() == ending)


def _tell(losses: Iterable[str], note: Note | None, source: ImageSource) -> None:
    for loss in losses if note is not unsaid else ():
        if note:
            note(loss)
        elif loss not in _told:
            log.warning("In %s, and perhaps in others: %s", name_of(source) or "an input", loss)
        _told.add(loss)


def _read(source: ImageSource, ignore_orientation: bool, losses: list[str]) -> np.ndarray:
    """Grey, BGR or BGRA, of the stored depth."""
    if isinstance(source, np.ndarray):
        return _checked(source)
    if isinstance(source, Deferred):
        return source.read()
    with opened(source) as image:
        deep_colours, tags = _has_deep_colours(image), getattr(image, "tag_v2", {})
        count, used = tags.get(SAMPLESPERPIXEL, 0), len(set(image.getbands()) - {"X"})
        if count > used:
            losses.append(fewer_bands(count, used))
        image.load()
        if not ignore_orientation and _may_be_turned(image):
            ImageOps.exif_transpose(image, in_place=True)
        array = _array(image)
        # A camera's JPEG may hold a preview, and a PSD's frames are the layers of its picture.
        if getattr(image, "is_animated", False) and image.format not in ("MPO", "PSD"):
            losses += _further_frames(image)
    return _with_low_bits(source, array, losses) if deep_colours else array


def _array(image: Image.Image) -> np.ndarray:
    if image.mode.startswith(("I", "F")):
        array = np.asarray(image)
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    if image.has_transparency_data:
        return cv2.cvtColor(np.asarray(image.convert("RGBA")), cv2.COLOR_RGBA2BGRA)
    if image.mode == "L":
        return np.asarray(image)
    rgb = image if image.mode == "RGB" else image.convert("RGB")
    return cv2.cvtColor(np.asarray(rgb), cv2.COLOR_RGB2BGR)


def _has_deep_colours(image: Any) -> bool:
    """Whether Pillow gives only the upper 8 bits of 16. Ask before the image is loaded."""
    if image.format not in ("PNG", "TIFF") or image.mode.startswith(("I", "F")):
        return False
    if image.format == "PNG":
        return any(";16" in str(tile[3]) for tile in image.tile)
    return 16 in image.tag_v2.get(BITSPERSAMPLE, ())


def _with_low_bits(source: Path | str | bytes, upper: np.ndarray, losses: list[str]) -> np.ndarray:
    """Take all 16 bits from OpenCV, if it reads the same picture as Pillow did."""
    with stream(source) as file, suppress(cv2.error):
        deep = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
        if deep is not None and np.array_equal(deep[..., : upper.shape[-1]] >> 8, upper):
            return deep[..., : upper.shape[-1]]
    losses.append("only the upper 8 bits of an image can be read; save it as an upright RGB PNG")
    return upper


def _further_frames(image: Image.Image) -> list[str]:
    if image.format != "TIFF":
        return ["an image has several frames, and only the first is used; save each as a file"]
    pages = 0
    try:
        for page in ImageSequence.Iterator(image):
            pages += not getattr(page, "tag_v2", {}).get(_SUBFILE_TYPE, 0) & _OVERVIEW_OR_MASK
            if pages > _MOST_PAGES:
                break
    except (*FAULTS, TypeError, KeyError):  # a page that Pillow cannot read is still one
        pages += 1
    count = f"over {_MOST_PAGES}" if pages > _MOST_PAGES else pages
    cause = (
        f"an image has {count} pages, and only the first is used; save each page as a file, or "
        "up to three bands as the colours of one"
    )
    return [cause] * (pages > 1)


def _checked(array: np.ndarray) -> np.ndarray:
    channels = 1 if array.ndim == 2 else array.shape[2] if array.ndim == 3 else 0
    scalable = isinstance(array, Pixels) and array.dtype.kind in "iuf" and channels != 4
    usual = array.dtype in (np.uint8, np.uint16)
    if channels not in (1, 3, 4) or not array.size or not (usual or scalable):
        raise BadSample(
            "an image array must be uint8 or uint16, height x width, and grey, BGR or BGRA",
            f"got {array.dtype} {list(array.shape)}",
        )
    return np.asarray(array)


def _to_bgr(image: np.ndarray, losses: list[str]) -> np.ndarray:
    if image.shape[2:] == (3,):
        return image
    if image.shape[2:] != (4,):
        return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
    laid = on_ground(cv2.cvtColor(image, cv2.COLOR_BGRA2BGR), np.ascontiguousarray(image[..., 3]))
    if _is_flat(laid) and not _is_flat(image):
        losses.append(f"{_FLAT}, as it is transparent; save it without its alpha channel")
    return laid


def _is_flat(image: np.ndarray) -> bool:
    return all((part == image[0, 0]).all() for part in (image[len(image) // 2], image))
