"""Fonts that know what they can draw, and draw it quickly."""

import logging
import string
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont, features

from taskkit import UserError

EM = 32
_ASCENT, _HEIGHT, _MARGIN = 44, 64, 16
_SUFFIXES = {".ttf", ".otf", ".ttc"}
_SHIPPED = ["DejaVuSans", "DejaVuSerif", "DejaVuSansMono"]
_TEX = ["cmr10", "cmb10", "cmss10", "cmtt10"]
# TeX's fonts keep other glyphs at some ASCII positions, such as an inverted mark at "<".
_TEX_CHARACTERS = frozenset(string.ascii_letters + string.digits + ".,:;()-/%&!?$# ")


class _Glyph(NamedTuple):
    mask: np.ndarray
    left: int
    top: int
    advance: float


class Ink(NamedTuple):
    """A text's coverage (0 to 255), cropped to it, and the row of its baseline."""

    mask: np.ndarray
    baseline: int


@dataclass(frozen=True, eq=False)
class Font:
    path: str  # a key of the glyph cache, where a Path is slow to hash
    characters: frozenset[str]

    def covers(self, text: str) -> bool:
        """Whether each character has a glyph here, and a visible one if it should show."""
        return self.characters.issuperset(text) and all(
            _glyph(self.path, char).mask.size or unicodedata.category(char) in ("Zs", "Cf")
            for char in text
        )

    def ink(self, text: str, tracking: float = 0.0) -> Ink:
        """Draw `text`, with `tracking` more pixels between letters where the script allows it."""
        canvas = self._shape(text) if needs_shaping(text) else self._paste(text, tracking)
        x, y, width, height = cv2.boundingRect(canvas)
        return Ink(canvas[y : y + height, x : x + width], _ASCENT - y)

    def _paste(self, text: str, tracking: float) -> np.ndarray:
        """Cached glyphs side by side, which is many times faster than laying the text out."""
        glyphs = [_glyph(self.path, char) for char in text]
        width = sum(glyph.advance + abs(tracking) for glyph in glyphs)
        canvas = np.zeros((_HEIGHT, int(width) + 2 * _MARGIN), np.uint8)
        pen = float(_MARGIN)
        for mask, left, top, advance in glyphs:
            x, y = max(round(pen) + left, 0), max(_ASCENT + top, 0)
            under = canvas[y : y + mask.shape[0], x : x + mask.shape[1]]
            np.maximum(under, mask[: under.shape[0], : under.shape[1]], out=under)
            pen += advance + tracking
        return canvas

    def _shape(self, text: str) -> np.ndarray:
        face = _face(self.path, ImageFont.Layout.RAQM)
        canvas = Image.new("L", (int(face.getlength(text)) + 2 * _MARGIN, _HEIGHT))
        ImageDraw.Draw(canvas).text((_MARGIN, _ASCENT), text, 255, face, anchor="ls")
        return np.asarray(canvas)


def needs_shaping(text: str) -> bool:
    """Whether letters join, stack or run right to left, as in Arabic, Hebrew and Devanagari."""
    return not text.isascii() and any(
        "\u0590" <= char < "\u10a0"
        or unicodedata.category(char) in ("Mn", "Mc", "Cf")
        or unicodedata.bidirectional(char) in ("R", "AL")
        for char in text
    )


def require_shaping(characters: str) -> None:
    """Refuse scripts that this Pillow would draw unjoined or in the wrong order."""
    if needs_shaping(characters) and not features.check("raqm"):
        example = next(char for char in characters if needs_shaping(char))
        raise UserError(
            f"Text with {example!r} needs shaping, which Pillow does only with the FriBiDi "
            "library. Install it (libfribidi0 on Debian, fribidi in Homebrew)."
        )


def load_fonts(places: Sequence[Path] = ()) -> list[Font]:
    """The fonts in these files and folders, or else the text faces that matplotlib ships."""
    if not places:
        return _shipped()
    paths = []
    for place in places:
        found = [place] if place.is_file() else _font_files(place)
        if not found:
            raise UserError(f"{place}: no .ttf, .otf or .ttc font is there. Check the path.")
        paths += found
    return [Font(str(path), _characters(path)) for path in paths]


def _font_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in _SUFFIXES)


def _shipped() -> list[Font]:
    spec = find_spec("matplotlib")  # importing it would take a second
    if spec is None or spec.origin is None:
        raise UserError("The default fonts come with matplotlib. Install it, or name your fonts.")
    folder = Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf"
    files = _font_files(folder)
    faces = [p for p in files if p.stem.partition("-")[0] in _SHIPPED or "STIXGeneral" in p.stem]
    fonts = [Font(str(path), _characters(path)) for path in faces]
    tex = [path for path in files if path.stem in _TEX]
    return fonts + [Font(str(path), _characters(path) & _TEX_CHARACTERS) for path in tex]


@cache
def _characters(path: Path) -> frozenset[str]:
    from fontTools.ttLib import TTFont

    logging.getLogger("fontTools").setLevel(logging.ERROR)  # remarks on old fonts' dates
    try:
        _face(str(path), ImageFont.Layout.BASIC)
        with path.open("rb") as file:
            font = TTFont(file, fontNumber=0, lazy=True)
            # Numbering the glyphs saves parsing their names. Glyph 0 is the "missing" box.
            font.setGlyphOrder([str(index) for index in range(font["maxp"].numGlyphs)])
            table = font.getBestCmap() or {}
    except Exception as error:  # a damaged font fails in any of fontTools' table parsers
        raise UserError(f"{path}: not a usable font ({error}). Remove or replace it.") from None
    return frozenset(chr(code) for code, glyph in table.items() if glyph != "0")


@cache
def _face(path: str, layout: ImageFont.Layout) -> ImageFont.FreeTypeFont:
    return ImageFont.FreeTypeFont(str(path), EM, layout_engine=layout)


@cache
def _glyph(path: str, char: str) -> _Glyph:
    face = _face(path, ImageFont.Layout.BASIC)
    left, top, right, bottom = (int(side) for side in face.getbbox(char, anchor="ls"))
    image = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(image).text((-left, -top), char, 255, face, anchor="ls")
    mask = np.asarray(image) if image.getbbox() else np.zeros((0, 0), np.uint8)
    return _Glyph(mask, left, top, face.getlength(char))
