"""Generated words and lines, for recognition."""

import zlib
from pathlib import Path
from random import Random
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from taskkit import Sample, Shared
from taskkit_plugins.vision.geometry import resize
from taskkit_plugins.vision.synth import effects
from taskkit_plugins.vision.synth.fonts import EM, Font
from taskkit_plugins.vision.synth.writer import Writer
from taskkit_plugins.vision.transforms import Share

Pixels = Annotated[int, Field(ge=6, le=512)]


class Generated:
    """`count` samples that are fixed by `seed`, and any number of others from `draw`.

    They use Python's generator, whose single draws cost a tenth of NumPy's. The seeds of numbered
    samples are odd and those of drawn ones even, so the two never meet.
    """

    generated = True
    count: int
    seed: int
    source: str

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Sample:
        if not 0 <= index < self.count:
            raise IndexError(index)
        sample = self._sample(Random(2 * ((self.seed << 40) + index) + 1), reserved=True)
        return sample | {"meta": {"source": f"{self.source} {index}"}}

    def draw(self, rng: np.random.Generator) -> Sample:
        sample = self._sample(Random(2 * int(rng.integers(1 << 62))), reserved=False)
        return sample | {"meta": {"source": self.source}}

    def _sample(self, random: Random, reserved: bool) -> Sample:
        raise NotImplementedError


class SyntheticText(Generated):
    """Images of words from the list `words`, or invented from `characters`.

    `[i]` is fixed by `seed`, and `draw` never gives those images. An eighth of the invented texts
    of three or more characters is set aside for `[i]`, so a score on them is on unseen text.
    """

    source = "generated text"

    def __init__(
        self,
        count: PositiveInt = 10000,
        seed: NonNegativeInt = 0,
        fonts: list[Path] | None = None,
        words: Path | None = None,
        max_words: PositiveInt = 1,
        height: tuple[Pixels, Pixels] = (20, 40),
        degrade: Share = 0.5,
        tight: Share = 0.2,
        colour: bool = True,
        characters: Shared[list[str] | None] = None,
        max_text_length: Shared[PositiveInt] = 25,
        encoding: Shared[str | None] = None,
    ) -> None:
        self.writer = Writer(fonts or (), words, characters, max_text_length, encoding)
        self.count, self.seed, self.max_words = count, seed, max_words
        self.height, self.degrade, self.tight, self.colour = sorted(height), degrade, tight, colour

    @property
    def characters(self) -> list[str]:
        """Every character that its labels may hold."""
        return self.writer.characters + ([" "] if self.max_words > 1 else [])

    def _sample(self, random: Random, reserved: bool) -> Sample:
        text, font = self._text(random)
        if len(text) >= 3 and not self.writer.words:
            for _ in range(500):  # a tiny alphabet may have no text on this side
                if len(text) >= 3 and (zlib.crc32(text.encode()) % 8 == 0) == reserved:
                    break
                text, font = self._text(random)
        return {"image": self._render(text, font, random), "label": text}

    def _text(self, random: Random) -> tuple[str, Font]:
        return self.writer.line(random, random.randint(1, self.max_words))

    def _render(self, text: str, font: Font, random: Random) -> np.ndarray:
        mask = effects.wear(self._frame(text, font, random), random, self.degrade)
        height = random.randint(*self.height)
        width = max(2, round(mask.shape[1] * height / len(mask) * random.uniform(0.85, 1.15)))
        mask = resize(mask, (height, width), "area")
        paper = effects.paper_colour(random, self.colour)
        ink = effects.ink_colour(random, paper, self.colour)
        planes = [
            cv2.convertScaleAbs(mask, alpha=(dark - light) / 255, beta=light)
            for light, dark in zip(paper, ink, strict=True)
        ]
        return effects.scan(cv2.merge(planes), random, self.degrade)

    def _frame(self, text: str, font: Font, random: Random) -> np.ndarray:
        """The text, slanted a little, in a box such as a labeller or a detector draws."""
        mask, baseline = font.ink(text, random.uniform(-0.5, 2.5))
        height, width = mask.shape
        above, below = 0.0, 0.0
        if random.random() >= self.tight or height < 0.4 * EM:
            above, below = max(0.76 * EM - baseline, 0), max(0.2 * EM - height + baseline, 0)
        slope = random.uniform(-1, 1) * self.degrade * min(0.06, 6 / width)
        shear = random.uniform(-0.15, 0.15) * self.degrade
        reach_x, reach_y = abs(shear) * height / 2, abs(slope) * width / 2
        left, right = (reach_x + random.uniform(1, 7) for _ in range(2))
        top, bottom = (reach_y + extra + random.uniform(1, 5) for extra in (above, below))
        across, down = [1, shear, left - shear * height / 2], [slope, 1, top - slope * width / 2]
        size = round(left + width + right), round(top + height + bottom)
        framed = cv2.warpAffine(mask, np.array([across, down]), size)
        if random.random() < 0.12 * self.degrade:
            row = round(top + baseline + random.uniform(2, 7))
            framed[row : row + 2] = 255
        return framed
