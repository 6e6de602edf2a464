"""What was read on a page. All places are x and y, in the pixels of the page as it was given."""

import io
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from taskkit import UserError
from taskkit_plugins.vision.geometry import quad_of

Points = list[list[float]]


@dataclass(frozen=True)
class Word:
    """Text between spaces. `box` runs clockwise from its top left, as it is read."""

    text: str
    confidence: float
    box: Points


@dataclass(frozen=True)
class Region:
    """What one of the detector's boxes holds: a word or a phrase, as the detector was trained."""

    text: str
    confidence: float
    """The recogniser's probability that every one of its words is right."""
    box: Points
    box_score: float
    angle: int
    """Degrees anticlockwise that the text lies turned by."""
    words: list[Word]

    @property
    def quad(self) -> np.ndarray:
        """Four corners, clockwise from the top left of the text as it is read."""
        return upright_quad(self.box, self.angle)


@dataclass(frozen=True)
class Line:
    """The regions that stand level with each other, in reading order."""

    regions: list[Region]

    @property
    def text(self) -> str:
        return " ".join(region.text for region in self.regions)

    @property
    def confidence(self) -> float:
        return math.prod(region.confidence for region in self.regions)

    @property
    def words(self) -> list[Word]:
        return [word for region in self.regions for word in region.words]

    @property
    def box(self) -> Points:
        """The rectangle round its regions, clockwise from its top left as it is read."""
        points = np.array([region.quad for region in self.regions]) @ (1, 1j)
        along = np.exp(1j * np.angle((points[:, 1] - points[:, 0]).sum()))
        x, y = (points / along).real, (points / along).imag
        (left, right), (top, bottom) = (x.min(), x.max()), (y.min(), y.max())
        corners = np.array([left, right, right, left]) + 1j * np.array([top, top, bottom, bottom])
        return [[round(z.real, 1), round(z.imag, 1)] for z in (corners * along).tolist()]


@dataclass(frozen=True)
class Page:
    """A page with its `lines`, or else with the `error` that kept it from being read."""

    input: str
    number: int | None = None
    """Counts a file's pages from 1. None for a lone image."""
    width: int = 0
    height: int = 0
    angle: int = 0
    """Degrees anticlockwise that the page lies turned by."""
    lines: list[Line] = field(default_factory=list)
    notes: Mapping[str, int] = field(default_factory=dict)
    """How often each thing was left out or altered."""
    error: str | None = None
    _image: Callable[[], np.ndarray] | None = field(default=None, repr=False, compare=False)

    @property
    def name(self) -> str:
        return f"{self.input} page {self.number}" if self.number else self.input

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)

    @property
    def regions(self) -> list[Region]:
        return [region for line in self.lines for region in line.regions]

    @property
    def words(self) -> list[Word]:
        return [word for line in self.lines for word in line.words]

    def image(self) -> np.ndarray:
        """Decode the page again, as a BGR array. A page keeps no pixels of its own."""
        if self._image is None:
            raise UserError(f"{self.name}: {self.error or 'this page has no image'}")
        return self._image()

    def draw(self) -> Image.Image:
        """Picture the page with its boxes, beside what was read. Doubtful text is red."""
        from taskkit_plugins.ocr.picture import side_by_side  # its fonts load slowly

        return Image.fromarray(side_by_side(self.image(), self.regions)[..., ::-1])

    def to_json(self) -> dict[str, Any]:
        """Give the page's entry of `taskkit ocr --format json`."""
        entry = {"input": self.input, "page": self.number}
        if self.error:
            return entry | {"error": self.error}
        keys = "text", "confidence", "box", "box_score", "angle"
        regions = [
            {key: getattr(region, key) for key in keys} | {"line": at}
            for at, line in enumerate(self.lines)
            for region in line.regions
        ]
        lines = [
            {key: getattr(line, key) for key in keys[:3]} | {"words": [*map(asdict, line.words)]}
            for line in self.lines
        ]
        sizes = {"width": self.width, "height": self.height, "angle": self.angle}
        return entry | sizes | {"text": self.text, "words": regions, "lines": lines}

    def _repr_png_(self) -> bytes | None:
        if self._image is None:
            return None
        self.draw().save(file := io.BytesIO(), "PNG")
        return file.getvalue()


def upright_quad(box: Any, angle: int) -> np.ndarray:
    return np.roll(quad_of(np.array(box)), angle // 90, axis=0)
