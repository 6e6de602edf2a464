"""Read boxes, and place the words that they hold."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from taskkit import Prediction
from taskkit_plugins.ocr.finding import Box
from taskkit_plugins.ocr.results import Region, Word, upright_quad
from taskkit_plugins.vision.geometry import quarter_turns

_SURE = 0.9
"""The direction classifier turns a box only with this confidence."""
_LEGIBLE = 0.6
"""Characters beyond doubt for each text height of length. With PP-OCRv6 small, the scripts that it
knows give over 1.2, and others under 0.5."""


@dataclass(frozen=True)
class Reading:
    """A box's characters, read with its crop turned back by `turn` degrees."""

    box: Box
    turn: int
    characters: Sequence[str]
    certainties: Sequence[float]
    places: Sequence[float]
    """Of the characters' centres, as shares of the width."""

    @classmethod
    def of(cls, box: Box, turn: int, read: Prediction) -> "Reading":
        """A decoder that tells no details gets evenly spaced characters."""
        characters = read.get("characters") or read.get("text", "")
        count = len(characters)
        certainties = read.get("certainties") or read.get("character_confidences", ())
        if len(certainties) != count:
            certainties = [read["confidence"] ** (1 / max(count, 1))] * count
        places = read.get("places") or [(at + 0.5) / count for at in range(count)]
        return cls(box, turn, characters, certainties, places)

    @property
    def text(self) -> str:
        return "".join(self.characters).strip()

    @property
    def evidence(self) -> float:
        """About how many characters are beyond doubt. Turned text gives few, and unsure ones."""
        pairs = zip(self.characters, self.certainties, strict=True)
        return sum(max(0, 2 * chance - 1) ** 2 for char, chance in pairs if not char.isspace())

    def region(self) -> Region:
        box, angle = self.box, (self.box.angle + self.turn) % 360
        words = list(self._words(upright_quad(box.outline, angle)))
        confidence = math.prod(word.confidence for word in words)
        return Region(self.text, confidence, box.outline, box.score, angle, words)

    def _words(self, quad: np.ndarray) -> Iterator[Word]:
        groups = groupby(range(len(self.characters)), lambda at: self.characters[at].isspace())
        words = [list(indices) for is_space, indices in groups if not is_space]
        pitch = np.median(np.diff(sorted(self.places))) if len(words) > 1 else math.inf
        for word in words:
            places = [self.places[at] for at in word]
            left, right = max(0, min(places) - 0.7 * pitch), min(1, max(places) + 0.7 * pitch)
            along = np.array([left, right, right, left])[:, None]
            corners = quad[[0, 0, 3, 3]] * (1 - along) + quad[[1, 1, 2, 2]] * along
            text = "".join(self.characters[at] for at in word)
            confidence = math.prod(self.certainties[at] for at in word)
            yield Word(text, confidence, corners.round(1).tolist())


def is_legible(readings: Sequence[Reading]) -> bool:
    """Whether the boxes gave about as many characters as they have room for."""
    length = sum(max(reading.box.aspect, 1 / reading.box.aspect) for reading in readings)
    return sum(reading.evidence for reading in readings) >= _LEGIBLE * length


def read_turned(recogniser: Any, tries: Sequence[tuple[Box, int]], name: str) -> list[Reading]:
    """Read each box at its turn. Those of like width share batches."""
    crops = [quarter_turns(box.crops["rec"], -turn // 90) for box, turn in tries]
    order = sorted(range(len(crops)), key=lambda at: crops[at].shape[1] / crops[at].shape[0])
    read = dict(zip(order, _predict(recogniser, (crops[at] for at in order), name), strict=True))
    return [Reading.of(*tried, read[at]) for at, tried in enumerate(tries)]


def read_boxes(recogniser: Any, classifier: Any, boxes: Sequence[Box], name: str) -> list[Reading]:
    """Give each box's best reading. A tall one is also read turned both ways."""
    turns = [[0, 90, 270] if box.is_tall else [0] for box in boxes]
    if classifier:
        wide = [at for at, box in enumerate(boxes) if not box.is_tall]
        guesses = _predict(classifier, (boxes[at].crops["cls"] for at in wide), name)
        for at, guess in zip(wide, guesses, strict=True):
            if guess.get("confidence", 0) >= _SURE:
                turns[at] = [int(guess["label"])]
    tries = [(box, turn) for box, some in zip(boxes, turns, strict=True) for turn in some]
    readings = iter(read_turned(recogniser, tries, name))
    return [max([next(readings) for _ in some], key=_merit) for some in turns]


def _merit(reading: Reading) -> tuple[float, bool]:
    return reading.evidence, bool(reading.text)


def _predict(model: Any, images: Iterable[np.ndarray], name: str) -> list[Prediction]:
    meta = {"source": name, "details": True}
    return model.predict([{"image": image, "meta": meta} for image in images])
