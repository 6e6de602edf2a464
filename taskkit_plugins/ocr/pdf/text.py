"""Invisible text in any script: a font of one blank glyph, and a map from its codes to Unicode."""

import io
import re
import secrets
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from pikepdf import Dictionary, Name, Object, Pdf, Stream

from taskkit_plugins.ocr.results import Word

FONT = "TaskkitInvisible"
_EM, _WIDTH, _DESCENT = 1000, 500, 200
_SPACE = 50
"""It is narrow, so that it does not reach into the next word."""
_GAP = 0.2
"""Of the height. Poppler joins words that are closer, even with a space between them."""
_LEFT_TO_RIGHT = re.compile(r"[\dA-Za-z]+(?:[.,:/-][\dA-Za-z]+)*")
_MIRRORED = str.maketrans("()[]{}<>", ")(][}{><")


class InvisibleText:
    """Sets the words of a document. Each character gets a code when it is first met."""

    def __init__(self) -> None:
        self.name = f"/Ocr{secrets.token_hex(4)}"  # unlike any that a page has already
        self._codes = {" ": 1}

    def content(self, lines: Iterable[Sequence[Word]], frame: np.ndarray) -> bytes:
        """Give a page's operators. `frame` takes a pixel's `(x, y, 1)` to the page's own units."""
        operators = [f"q BT 3 Tr {self.name} 1 Tf"]
        for words in filter(None, lines):
            operators += [self._word(text, box, frame) for text, box in _spaced(words)]
        return "\n".join([*operators, "ET Q\n"]).encode()

    def _word(self, text: str, box: np.ndarray, frame: np.ndarray) -> str:
        top_left, top_right, bottom_right, bottom_left = np.c_[box, np.ones(4)] @ frame
        along = (top_right - top_left + bottom_right - bottom_left) / 2
        up = (top_left - bottom_left + top_right - bottom_right) / 2
        start = (top_left + bottom_left) / 2 + up * (_DESCENT / _EM - 0.5)
        matrix = *along * _EM / (_WIDTH * len(text)), *up, *start
        codes = (self._codes.setdefault(char, len(self._codes) + 1) for char in _as_seen(text))
        shown = "".join(f"{code:04x}" for code in (*codes, 1))
        return f"{' '.join(f'{value:.3f}' for value in matrix)} Tm <{shown}> Tj"

    def font(self, pdf: Pdf) -> Object:
        """Make the font, once every page is set."""
        descriptor = Dictionary(
            Type=Name.FontDescriptor,
            FontName=Name(f"/{FONT}"),
            Flags=4,
            FontBBox=[0, -_DESCENT, _WIDTH, _EM - _DESCENT],
            ItalicAngle=0,
            Ascent=_EM - _DESCENT,
            Descent=-_DESCENT,
            CapHeight=_EM - _DESCENT,
            StemV=80,
            FontFile2=Stream(pdf, program := _true_type(), Length1=len(program)),
        )
        glyphs = Dictionary(
            Type=Name.Font,
            Subtype=Name.CIDFontType2,
            BaseFont=descriptor.FontName,
            CIDSystemInfo=Dictionary(Registry="Adobe", Ordering="Identity", Supplement=0),
            FontDescriptor=pdf.make_indirect(descriptor),
            CIDToGIDMap=Stream(pdf, b"\0\0\0\2" + b"\0\1" * (len(self._codes) - 1)),
            DW=_WIDTH,
            W=[1, [_SPACE]],
        )
        font = Dictionary(
            Type=Name.Font,
            Subtype=Name.Type0,
            BaseFont=descriptor.FontName,
            Encoding=Name("/Identity-H"),
            DescendantFonts=[pdf.make_indirect(glyphs)],
            ToUnicode=Stream(pdf, self._to_unicode()),
        )
        return pdf.make_indirect(font)

    def _to_unicode(self) -> bytes:
        pairs = [
            f"<{code:04x}> <{char.encode('utf-16-be', 'replace').hex()}>"
            for char, code in self._codes.items()
        ]
        lines = [
            "/CIDInit /ProcSet findresource begin 12 dict begin begincmap",
            "/CIDSystemInfo << /Registry (Adobe) /Ordering (UCS) /Supplement 0 >> def",
            "/CMapName /Adobe-Identity-UCS def /CMapType 2 def",
            "1 begincodespacerange <0000> <ffff> endcodespacerange",
        ]
        for block in (pairs[at : at + 100] for at in range(0, len(pairs), 100)):  # the most allowed
            lines += [f"{len(block)} beginbfchar", *block, "endbfchar"]
        lines.append("endcmap CMapName currentdict /CMap defineresource pop end end")
        return "\n".join(lines).encode()


def _spaced(words: Sequence[Word]) -> list[tuple[str, np.ndarray]]:
    """Give a line's words from the left, with their boxes cut back where they are too close."""
    placed = [(word.text, np.array(word.box, float)) for word in words]
    along = sum(box[1] - box[0] for _, box in placed)
    along = along / (np.linalg.norm(along) or 1)
    placed.sort(key=lambda word: word[1].mean(axis=0) @ along)
    for (_, left), (_, right) in pairwise(placed):
        height = max(np.linalg.norm([left[3] - left[0], right[3] - right[0]], axis=1))
        lacking = _GAP * height - (right[3] - left[2]) @ along
        for box, side, way in (left, [1, 2], -along), (right, [0, 3], along):
            box[side] += way * max(0, min(lacking / 2, (box[1] - box[0]) @ along / 3))
    return placed


def _as_seen(text: str) -> str:
    """A PDF holds a right-to-left word from its left end, and viewers turn it round."""
    if not any(unicodedata.bidirectional(char) in ("R", "AL") for char in text):
        return text
    return _LEFT_TO_RIGHT.sub(lambda run: run[0][::-1], text[::-1]).translate(_MIRRORED)


def _true_type() -> bytes:
    """A glyph is a line without area from corner to corner, since viewers select by its bounds."""
    widths, glyphs = {".notdef": _WIDTH, "blank": _WIDTH, "space": _SPACE}, {}
    for name, width in widths.items():
        pen = TTGlyphPen(None)
        pen.moveTo((0, -_DESCENT))
        pen.lineTo((width, _EM - _DESCENT))
        pen.closePath()
        glyphs[name] = pen.glyph()
    builder = FontBuilder(_EM, isTTF=True)
    builder.setupGlyphOrder([*widths])
    builder.setupCharacterMap({32: "space"})
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics({name: (width, 0) for name, width in widths.items()})
    builder.setupHorizontalHeader(ascent=_EM - _DESCENT, descent=-_DESCENT)
    builder.setupNameTable({"familyName": FONT, "styleName": "Regular", "psName": FONT})
    builder.setupPost()
    builder.save(file := io.BytesIO())
    return file.getvalue()
