"""Opening an image file, and saying what a file is when it cannot be read."""

import io
import logging
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from PIL import Image, UnidentifiedImageError
from PIL import TiffImagePlugin as Tiff

from taskkit import BadSample, UserError

MAX_PIXELS = 150_000_000
MAX_SIDE = 32_000  # OpenCV warps nothing larger
FAULTS = OSError, SyntaxError, ValueError, EOFError, struct.error
"""What Pillow raises for a file that it cannot read."""
DAMAGED = "the image is truncated or damaged; replace or remove it"
_COMMON = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000")
# Pillow knows these, but has no decoder for them, or runs another program.
_NEVER = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}
_USUAL_COMPRESSIONS = {1, 2, 3, 4, 5, 7, 8, 32773, 32946}
_CONVERT = "convert it to PNG or JPEG"
_MAGICK = f"{_CONVERT}, as with `magick IN OUT.png`"
_OTHERS = {
    rb".{4}ftyp(hei[cmsx]|hev[cx]|mif1(?!.{0,40}avif)|msf1)": ("a HEIC photo", _MAGICK),
    rb".{4}ftypcrx |FUJIFILMCCD|IIRO|IIU\0": ("a camera's raw photo", _CONVERT),
    rb".{4}ftyp(?!avi[fs]|mif1)|RIFF.{4}AVI |\x1aE\xdf\xa3": (
        "a video",
        "only `predict` takes one, named as such; save its frames as PNG",
    ),
    rb"\xff\x0a|\0\0\0\x0cJXL ": ("a JPEG XL image", _MAGICK),
    rb"\xff\xd8.*?\xff[\xc1\xc3]\0[\x0b\x11][\x09-\x10]": ("a JPEG of over 8 bits", _MAGICK),
    rb"v/1\x01|#\?(RADIANCE|RGBE)": ("an EXR or Radiance image", _MAGICK),
    rb".{128}DICM": ("a DICOM image", "convert it to 16-bit PNG, as with `dcmj2pnm +on2 IN OUT`"),
    rb"\x93NUMPY|\x89HDF": ("a NumPy or HDF5 array", "save it as PNG or TIFF"),
    rb"\s*%PDF-|%!PS": ("a PDF or PostScript document", "save each page as PNG"),
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html)": ("a web page", "download the image again"),
    rb"(\xef\xbb\xbf)?\s*(<[?!].*)?<svg": ("an SVG drawing", _MAGICK),
    rb"PK\x03\x04|\x1f\x8b": ("a zip or gzip archive", "unpack it"),
    rb"version https://git-lfs": ("a Git LFS pointer", "fetch the image with `git lfs pull`"),
}

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS decides
logging.getLogger(Tiff.__name__).setLevel(logging.CRITICAL)  # it logs what it also raises


class ImageTooLarge(UserError):
    """An image past the limit. It stops a run, but is only one failed input of a prediction."""

    cause = (
        f"over the limit of {MAX_PIXELS // 10**6} million pixels. "
        "Scale it down or cut it into tiles; or save it as a tiled TIFF, and add --tile SIZE."
    )


def too_large(name: str) -> ImageTooLarge:
    return ImageTooLarge(f"{name or 'An image'}: {ImageTooLarge.cause}")


def fits(width: float, height: float) -> bool:
    """Whether a page of this size is within the limits."""
    return width * height <= MAX_PIXELS and max(width, height) <= MAX_SIDE


def require_fit(width: float, height: float, remedy: str = "scale it down") -> None:
    if not fits(width, height):
        raise BadSample(
            f"{width:.0f} x {height:.0f} pixels is over the limit of {MAX_PIXELS // 10**6} "
            f"million, or {MAX_SIDE} a side; {remedy}"
        )


def name_of(source: object) -> str:
    return str(source) if isinstance(source, Path | str) else ""


@contextmanager
def opened(source: Path | str | bytes) -> Iterator[Image.Image]:
    """A Pillow image within the size limit. Faults while reading it become `BadSample`."""
    with stream(source) as file:
        try:
            image = _open(file)
            if image.width * image.height > MAX_PIXELS:
                raise too_large(name_of(source))
            yield image
        except Image.DecompressionBombError:
            raise too_large(name_of(source)) from None
        except (*FAULTS, RuntimeError) as error:  # the last is from the AVIF decoder
            known = not isinstance(error, UnidentifiedImageError)
            raise BadSample(_why_unread(source, known), name_of(source)) from None


def stream(source: Path | str | bytes) -> BinaryIO:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    try:
        return open(source, "rb")  # noqa: PTH123 (a Path is slow)
    except FileNotFoundError:
        cause = "the image is missing; check its path and data_dir"
        raise BadSample(cause, f"tried {source}") from None
    except OSError as error:
        raise BadSample(f"the image cannot be opened ({error.strerror})", str(source)) from None


def _open(file: BinaryIO) -> Image.Image:
    with suppress(UnidentifiedImageError):
        return Image.open(file, formats=_COMMON)
    Image.init()
    return Image.open(file, formats=[kind for kind in Image.ID if kind not in {*_COMMON, *_NEVER}])


def _why_unread(source: Path | str | bytes, known: bool) -> str:
    """`known` is whether Pillow took the file for one of its formats."""
    with stream(source) as file:
        if not (head := file.read(4096)):
            return "the image file is empty; replace or remove it"
        if head.startswith(tuple(Tiff.PREFIXES)):
            with suppress(*FAULTS, LookupError, TypeError), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                if cause := _unusual_tiff(file, head, known):
                    return cause
            known = True
    if known:
        return DAMAGED
    for signature, (kind, remedy) in _OTHERS.items():
        if re.match(signature, head, re.DOTALL):
            return f"the file is {kind}, which is not read; {remedy}"
    return "the file is no image of a known format, or is cut off; save it as PNG or JPEG"


def _unusual_tiff(file: BinaryIO, head: bytes, known: bool) -> str | None:
    """Describe a TIFF that is whole, but of a kind that Pillow does not read."""
    tags = Tiff.ImageFileDirectory_v2(head[: 16 if head[2] == 43 else 8])
    file.seek(tags.next)
    tags.load(file)
    starts = tags.get(Tiff.STRIPOFFSETS) or tags[Tiff.TILEOFFSETS]
    lengths = tags.get(Tiff.STRIPBYTECOUNTS) or tags[Tiff.TILEBYTECOUNTS]
    if max(map(sum, zip(starts, lengths, strict=False))) > file.seek(0, io.SEEK_END):
        return None
    if (compression := tags.get(Tiff.COMPRESSION, 1)) not in _USUAL_COMPRESSIONS:
        return (
            f"the file is a TIFF with compression {compression}, which is not read; save it with "
            "LZW, as with `gdal_translate -co COMPRESS=LZW IN OUT.tif`"
        )
    if known:
        return None
    kind = {2: "signed", 3: "floating-point"}.get(tags.get(Tiff.SAMPLEFORMAT, [1])[0], "unsigned")
    return (
        f"the file is a TIFF of {tags.get(Tiff.SAMPLESPERPIXEL, 1)} x "
        f"{tags.get(Tiff.BITSPERSAMPLE, [1])[0]}-bit {kind} bands, which is not read; save one or "
        "three of them, as with `gdal_translate -b 1 -b 2 -b 3 -ot UInt16 -scale -of PNG IN OUT`"
    )
