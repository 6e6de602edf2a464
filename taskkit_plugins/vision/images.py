"""The one image decoder. Every command sees an image as it decodes here: upright, 8-bit BGR."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from taskkit import BadSample, Sample, UserError

__all__ = ["MAX_PIXELS", "ImageSource", "decode", "image_of", "opened", "probe"]

ImageSource = Path | str | bytes | np.ndarray

MAX_PIXELS = 150_000_000
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000")
_ENDINGS = {"JPEG": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}
_ORIENTATION = 0x0112
_DAMAGED = "the image is truncated or damaged; replace or remove it"

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS decides


def image_of(sample: Sample) -> ImageSource:
    """For a sample that may come from the user's own code."""
    if not isinstance(image := sample.get("image"), ImageSource):
        fault = f"is a {type(image).__name__}" if "image" in sample else "is missing"
        raise UserError(
            f"A sample's `image` {fault} (its keys: {', '.join(map(str, sample))}). "
            "Give a path, encoded bytes or a BGR array under that key."
        )
    return image


def too_large(name: str) -> UserError:
    return UserError(
        f"{name or 'An image'}: over the limit of {MAX_PIXELS // 10**6} million pixels. "
        "Scale it down or cut it into tiles."
    )


def decode(source: ImageSource, ignore_orientation: bool = False) -> np.ndarray:
    """The image as a height x width x 3 BGR uint8 array, which may be `source` itself."""
    if isinstance(source, np.ndarray):
        return _from_array(source)
    with opened(source) as image:
        image.load()
        if not ignore_orientation:
            ImageOps.exif_transpose(image, in_place=True)
        return _to_bgr(image)


def probe(source: ImageSource) -> tuple[int, int]:
    """The upright (height, width), raising as `decode` would for a missing or cut-off file.

    A JPEG or PNG that ends properly is not decoded, so damage in its middle shows only later.
    """
    if not isinstance(source, np.ndarray):
        with _stream(source) as file:
            file.seek(max(0, file.seek(0, io.SEEK_END) - 8))
            tail = file.read()
        with opened(source) as image:
            if image.format in _ENDINGS and tail.endswith(_ENDINGS[image.format]):
                # The PNG class's own getexif decodes the pixels.
                turned = Image.Image.getexif(image).get(_ORIENTATION) in (5, 6, 7, 8)
                return (image.width, image.height) if turned else (image.height, image.width)
    height, width = decode(source).shape[:2]
    return height, width


@contextmanager
def opened(source: Path | str | bytes) -> Iterator[Image.Image]:
    """A Pillow image within the size limit. Faults while reading it become `BadSample`."""
    name = _name(source)
    with _stream(source) as file:
        if not file.read(1):
            raise BadSample("the image file is empty; replace or remove it", name)
        try:
            image = Image.open(file, formats=_FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise too_large(name)
            yield image
        except Image.DecompressionBombError:
            raise too_large(name) from None
        except UnidentifiedImageError:
            raise BadSample(
                "the file is damaged or no image; save it as PNG or JPEG, or remove it", name
            ) from None
        except (OSError, SyntaxError, ValueError, EOFError):
            raise BadSample(_DAMAGED, name) from None


def _name(source: Path | str | bytes) -> str:
    return "" if isinstance(source, bytes) else str(source)


def _stream(source: Path | str | bytes) -> BinaryIO:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    try:
        return Path(source).open("rb")
    except FileNotFoundError:
        cause = "the image is missing; check its path and data_dir"
        raise BadSample(cause, f"tried {source}") from None
    except OSError as error:
        raise BadSample(f"the image cannot be opened ({error.strerror})", str(source)) from None


def _to_bgr(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I"):
        return _from_array(np.asarray(image).clip(0, 65535).astype(np.uint16))
    if image.mode == "F":
        values = np.nan_to_num(np.asarray(image))
        values = values * 255 if values.max() <= 1 else values
        return _from_array(values.clip(0, 255).round().astype(np.uint8))
    if image.has_transparency_data:
        return _from_array(cv2.cvtColor(np.asarray(image.convert("RGBA")), cv2.COLOR_RGBA2BGRA))
    if image.mode == "L":
        return _from_array(np.asarray(image))
    rgb = image if image.mode == "RGB" else image.convert("RGB")
    return cv2.cvtColor(np.asarray(rgb), cv2.COLOR_RGB2BGR)


def _from_array(array: np.ndarray) -> np.ndarray:
    channels = 1 if array.ndim == 2 else array.shape[2] if array.ndim == 3 else 0
    if channels not in (1, 3, 4) or not array.size or array.dtype not in (np.uint8, np.uint16):
        raise BadSample(
            "an image array must be uint8 or uint16, height x width, and grey, BGR or BGRA",
            f"got {array.dtype} {list(array.shape)}",
        )
    if array.dtype == np.uint16:
        array = (array >> 8).astype(np.uint8)
    if channels == 1:
        return cv2.cvtColor(array, cv2.COLOR_GRAY2BGR)
    if channels == 4:  # on white, like paper
        return 255 - cv2.multiply(255 - array[..., :3], array[..., [3, 3, 3]], scale=1 / 255)
    return array
