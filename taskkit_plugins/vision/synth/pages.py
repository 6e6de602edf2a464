"""Generated pages of scattered words, for detection."""

import math
from pathlib import Path
from random import Random
from typing import Annotated, Any

import cv2
import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from taskkit import Sample, Shared
from taskkit_plugins.vision.geometry import resize
from taskkit_plugins.vision.synth import effects
from taskkit_plugins.vision.synth.fonts import EM, Ink
from taskkit_plugins.vision.synth.text import Generated, Pixels
from taskkit_plugins.vision.synth.writer import Writer
from taskkit_plugins.vision.transforms import Share

Side = Annotated[int, Field(ge=32, le=8192)]
_PAD = 3  # pixels between a word and its box, at the size the font draws


class SyntheticPages(Generated):
    """Pages of `size` (a side, or height and width), with a quadrilateral round each word.

    Words stand in short rows, each with its own font, size, angle and ink. `density` scales
    their number. `[i]` is fixed by `seed`, and `draw` never gives those pages.
    """

    source = "generated page"

    def __init__(
        self,
        count: PositiveInt = 1000,
        size: Side | tuple[Side, Side] = 320,
        seed: NonNegativeInt = 0,
        fonts: list[Path] | None = None,
        words: Path | None = None,
        font_size: tuple[Pixels, Pixels] = (14, 36),
        max_angle: Annotated[float, Field(ge=0, le=90)] = 20,
        density: Annotated[float, Field(gt=0, le=10)] = 1.0,
        degrade: Share = 0.5,
        colour: bool = True,
        characters: Shared[list[str] | None] = None,
        encoding: Shared[str | None] = None,
    ) -> None:
        self.writer = Writer(fonts or (), words, characters, encoding=encoding)
        self.count, self.seed = count, seed
        self.size = (size, size) if isinstance(size, int) else size
        self.font_size, self.max_angle, self.density = sorted(font_size), max_angle, density
        self.degrade, self.colour = degrade, colour

    def _sample(self, random: Random, reserved: bool) -> Sample:
        paper = effects.paper_colour(random, self.colour)
        image = self._background(random, paper)
        taken = np.zeros(self.size, np.uint8)
        rows = self.density * taken.size / (12 * math.prod(self.font_size))
        label = []
        for _ in range(math.ceil(rows * random.uniform(0.6, 1.4))):
            label += self._row(image, taken, random, effects.ink_colour(random, paper, self.colour))
        image = effects.scan(image, random, self.degrade)
        return {"image": image, "label": label}

    def _background(self, random: Random, paper: effects.Colour) -> np.ndarray:
        """Unevenly lit paper, with rules and shapes that are not text."""
        height, width = self.size
        light = np.array([random.uniform(-22, 22) for _ in range(9)]).reshape(3, 3, 1)
        image = resize(np.clip(light + paper, 0, 255).astype(np.uint8), (height, width))
        for _ in range(random.randint(0, 5)):
            (x, y), end = ((random.randrange(width), random.randrange(height)) for _ in range(2))
            shade = np.add(paper, random.uniform(-35, 35)).tolist()
            mix = random.uniform(0.2, 0.7)
            rule = [mix * (255 - value) + (1 - mix) * value for value in paper]
            match random.randrange(5):
                case 0:
                    cv2.rectangle(image, (x, y), end, shade, cv2.FILLED)
                case 1:
                    cv2.circle(image, (x, y), random.randint(4, max(height // 4, 4)), shade, -1)
                case 2:
                    cv2.rectangle(image, (x, y), end, rule, 1)
                case 3:
                    cv2.line(image, (0, y), (width, y), rule, random.randint(1, 2))
                case _:
                    cv2.line(image, (x, y), end, rule, 1, cv2.LINE_AA)
        return image

    def _row(
        self, image: np.ndarray, taken: np.ndarray, random: Random, colour: effects.Colour
    ) -> list[dict[str, Any]]:
        low, high = self.font_size
        scale = low * (high / low) ** random.random() / EM
        angle = math.radians(random.uniform(-1, 1) * self.max_angle * random.choice((0.1, 1)))
        cos, sin = math.cos(angle), math.sin(angle)
        axes = scale * np.array([[cos, -sin], [sin, cos]])
        font, pen, regions = None, None, []
        for _ in range(random.randint(1, 4)):
            text, font = self.writer.word(random, font)
            ink = font.ink(text, random.uniform(0, 1.5))
            box = _box(ink) @ axes.T
            starts = [pen] if pen is not None else [self._spot(random) for _ in range(6)]
            pen = next((at for at in starts if _claim(taken, box + at)), None)
            if pen is None:
                break
            _stamp(image, ink, axes, pen, box + pen, colour)
            regions.append({"transcription": text, "points": (box + pen).round(1).tolist()})
            pen = pen + axes[:, 0] * (ink.mask.shape[1] + EM * random.uniform(0.7, 1.3))
        return regions

    def _spot(self, random: Random) -> np.ndarray:
        return np.array([random.uniform(0, 0.85 * self.size[1]), random.uniform(0, self.size[0])])


def _box(ink: Ink) -> np.ndarray:
    """Corners, clockwise from the top left, relative to the start of the baseline."""
    height, width = ink.mask.shape
    top = min(-ink.baseline, -0.7 * EM) - _PAD
    bottom = max(height - ink.baseline, 0) + _PAD
    return np.array([[-_PAD, top], [width + _PAD, top], [width + _PAD, bottom], [-_PAD, bottom]])


def _bounds(box: np.ndarray) -> tuple[int, int, int, int]:
    xs, ys = box.T.tolist()
    return math.floor(min(xs)), math.floor(min(ys)), math.ceil(max(xs)), math.ceil(max(ys))


def _claim(taken: np.ndarray, box: np.ndarray) -> bool:
    """Mark `box` as taken, if it is free and on the page."""
    left, top, right, bottom = _bounds(box)
    if left < 0 or top < 0 or bottom >= taken.shape[0] or right >= taken.shape[1]:
        return False
    corners = box.round().astype(np.int32)
    under = taken[top:bottom, left:right]
    if cv2.countNonZero(under):
        local = corners - np.array([left, top], np.int32)
        shape = cv2.fillConvexPoly(np.zeros_like(under), local, 1)
        if cv2.countNonZero(shape & under):
            return False
    cv2.fillConvexPoly(taken, corners, 1)
    cv2.polylines(taken, [corners], True, 1, 4)
    return True


def _stamp(
    image: np.ndarray,
    ink: Ink,
    axes: np.ndarray,
    pen: np.ndarray,
    box: np.ndarray,
    colour: effects.Colour,
) -> None:
    left, top, right, bottom = _bounds(box)
    mask = ink.mask
    if (scale := math.hypot(*axes[0])) < 0.8:  # warping alone would skip over thin strokes
        mask = cv2.GaussianBlur(mask, (0, 0), 0.35 / scale)
    origin = pen - axes[:, 1] * ink.baseline - (left, top)
    warped = cv2.warpAffine(mask, np.column_stack([axes, origin]), (right - left, bottom - top))
    effects.press(image[top:bottom, left:right], warped, colour)
