"""An image as a page of a PDF. A JPEG's or a plain PNG's data is kept as it is."""

import io
import struct
from pathlib import Path
from typing import Any

import numpy as np
from pikepdf import Array, Dictionary, Name, Pdf, Stream
from PIL import Image

from taskkit_plugins.ocr.results import Page
from taskkit_plugins.vision.documents import Sheet
from taskkit_plugins.vision.images import opened

_DPI, _LEAST_DPI = 96, 30
"""For a file that states none, or less than any scanner gives."""
_LONGEST, _SHORTEST = 14_400, 3
"""A page's sides, in points, that every viewer takes."""
_ORIENTATION = 0x0112
_UPRIGHT = "1 0 0 1 0 0"
_TURNS = {
    2: "-1 0 0 1 1 0",
    3: "-1 0 0 -1 1 1",
    4: "1 0 0 -1 0 1",
    5: "0 -1 -1 0 1 1",
    6: "0 -1 1 0 0 1",
    7: "0 1 1 0 0 0",
    8: "0 1 -1 0 1 0",
}
"""By EXIF orientation: the matrix that sets the stored image upright."""


def add_image_page(pdf: Pdf, sheet: Sheet, page: Page) -> tuple[float, float, int]:
    """Append the page. Give its width and height in points, and its image's size in bytes."""
    dpi, turn, image = np.zeros(2), _UPRIGHT, None
    if isinstance(sheet.source, Path) and not sheet.pdf:
        with opened(sheet.source) as file:
            if sheet.number:
                file.seek(sheet.number - 1)
            orientation = file.getexif().get(_ORIENTATION, 1)
            dpi = np.array(file.info.get("dpi", dpi), float)
            dpi = dpi[::-1] if orientation in (5, 6, 7, 8) else dpi
            if (image := _as_stored(pdf, file, sheet.source)) is not None:
                turn = _TURNS.get(orientation, _UPRIGHT)
    if image is None:
        image = _from_png(pdf, _png(page.image()))
    size = np.array([page.width, page.height]) * 72 / (dpi if (dpi >= _LEAST_DPI).all() else _DPI)
    width, height = (size * min(1, _LONGEST / size.max())).clip(_SHORTEST).round(3).tolist()
    added = pdf.add_blank_page(page_size=(width, height)).obj
    added.Resources = Dictionary(XObject=Dictionary(Scan=image))
    added.Contents = Stream(pdf, f"q {width} 0 0 {height} 0 0 cm {turn} cm /Scan Do Q".encode())
    return width, height, len(image.read_raw_bytes())


def _as_stored(pdf: Pdf, file: Image.Image, path: Path) -> Stream | None:
    """Give the file's own data as an image, if a PDF can hold that."""
    if file.mode not in ("1", "L", "RGB") or file.has_transparency_data:
        return None
    colours = len(file.getbands())
    if file.format in ("JPEG", "MPO"):
        image = _image(pdf, path.read_bytes(), file.size, colours, 8, Filter=Name.DCTDecode)
    elif file.format == "PNG" and (png := path.read_bytes())[24] <= 8 and not png[28]:
        image = _from_png(pdf, png)  # it is neither deep nor interlaced
    else:
        return None
    if (profile := file.info.get("icc_profile") or b"")[16:20] == {1: b"GRAY", 3: b"RGB "}[colours]:
        image.ColorSpace = Array([Name.ICCBased, Stream(pdf, profile, N=colours)])
    return image


def _png(pixels: np.ndarray) -> bytes:
    """Encode BGR pixels without loss, in the fewest bits that hold them."""
    image = Image.fromarray(pixels[..., ::-1])
    if (pixels[..., :2] == pixels[..., 1:]).all():
        grey = pixels[..., 0]
        image = Image.fromarray(grey > 0 if ((grey == 0) | (grey == 255)).all() else grey)
    image.save(file := io.BytesIO(), "PNG", compress_level=4)
    return file.getvalue()


def _from_png(pdf: Pdf, png: bytes) -> Stream:
    width, height, bits, kind = struct.unpack_from(">IIBB", png, 16)
    colours, parts, at = 3 if kind else 1, [], 8
    while at + 8 <= len(png):
        length, name = struct.unpack_from(">I4s", png, at)
        parts += [png[at + 8 : at + 8 + length]] if name == b"IDAT" else []
        at = len(png) if name == b"IEND" else at + length + 12
    rows = Dictionary(Predictor=15, Colors=colours, BitsPerComponent=bits, Columns=width)
    coding = {"Filter": Name.FlateDecode, "DecodeParms": rows}
    return _image(pdf, b"".join(parts), (width, height), colours, bits, **coding)


def _image(
    pdf: Pdf, data: bytes, size: tuple[int, int], colours: int, bits: int, **coding: Any
) -> Stream:
    return Stream(
        pdf,
        data,
        Type=Name.XObject,
        Subtype=Name.Image,
        Width=size[0],
        Height=size[1],
        ColorSpace=Name.DeviceRGB if colours == 3 else Name.DeviceGray,
        BitsPerComponent=bits,
        **coding,
    )
