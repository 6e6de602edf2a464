"""From a page to lines of words: find, cut out, turn upright, read, put in order."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from taskkit import BadSample, Problems
from taskkit_plugins.ocr.order import reading_order
from taskkit_plugins.vision.geometry import crop_polygon, quad_of, quarter_turns
from taskkit_plugins.vision.images import decode, with_range

_TALL = 2.0
"""A box this many times as high as wide may hold text that runs up or down."""
_SURE = 0.9
"""The direction classifier turns a box only with this confidence."""


@dataclass(frozen=True)
class Word:
    """What one box holds: a word or a whole line, as the detector was trained."""

    text: str
    confidence: float
    box: list[list[float]]
    box_score: float
    angle: int
    """Degrees anticlockwise that the text was found turned by."""

    @property
    def quad(self) -> np.ndarray:
        """Clockwise from the top left of the text as it is read."""
        return np.roll(quad_of(np.array(self.box)), self.angle // 90, axis=0)


@dataclass
class Reader:
    """`det`, `rec` and `cls` come from `taskkit.load`. `problems` counts what is lost."""

    det: Any
    rec: Any
    cls: Any = None
    min_confidence: float = 0.0
    columns: bool = False
    problems: Problems = field(default_factory=Problems)

    def decoded(self, image: np.ndarray, model: Any, losses: list[str]) -> np.ndarray:
        """The page in 8 bits, by the model's own range of values or else the detector's."""
        own = model.derived.get("input_range") or self.det.derived.get("input_range")
        return decode(with_range(image, own), note=losses.append)

    def read(self, image: np.ndarray, source: str = "") -> list[list[Word]]:
        """The lines of a page. Raises `BadSample` if the detector cannot take it."""
        losses: list[str] = []
        decoded = partial(self.decoded, image, losses=losses)
        [found] = _predict(self.det, [decoded(self.det)], source)
        if "error" in found:
            raise BadSample(found["error"])
        boxes = [np.asarray(box) for box in found["boxes"]]

        def cut(model: Any) -> list[np.ndarray]:
            page = decoded(model)
            return [crop_polygon(page, box) for box in boxes]

        crops = cut(self.rec)
        angles = self._angles(
            cut(self.cls) if self.cls and image.dtype != np.uint8 else crops, source
        )
        for loss in dict.fromkeys(losses):
            self.problems.add(loss, source)
        tries = [(at, angle) for at, some in enumerate(angles) for angle in some]
        turned = [quarter_turns(crops[at], -angle // 90) for at, angle in tries]
        readings: list[list[Word]] = [[] for _ in boxes]
        for (at, angle), read in zip(tries, _predict(self.rec, turned, source), strict=True):
            if text := read.get("text", "").strip():
                confidence, score = float(read["confidence"]), float(found["scores"][at])
                readings[at].append(Word(text, confidence, boxes[at].tolist(), score, angle))
        words = []
        for options in readings:
            best = max(options, key=_evidence, default=None)
            if best is None:
                self.problems.add("nothing could be read in a box; it is left out", source)
            elif best.confidence < self.min_confidence:
                self.problems.add("a box is under --min-confidence; it is left out", source)
            else:
                words.append(best)
        quads, texts = np.array([word.quad for word in words]), [word.text for word in words]
        return [[words[at] for at in line] for line in reading_order(quads, texts, self.columns)]

    def _angles(self, crops: list[np.ndarray], source: str) -> list[list[int]]:
        """The angles to read each crop at."""
        angles = [[0, 90, 270] if len(crop) >= _TALL * crop.shape[1] else [0] for crop in crops]
        if self.cls:
            wide = [at for at, some in enumerate(angles) if len(some) == 1]
            guesses = _predict(self.cls, [crops[at] for at in wide], source)
            for at, guess in zip(wide, guesses, strict=True):
                if guess.get("confidence", 0) >= _SURE:
                    angles[at] = [int(guess["label"])]
        return angles


def _evidence(word: Word) -> float:
    """Read sideways, a long word comes out as one character, often with confidence."""
    return (word.confidence - 0.5) * len(word.text)


def _predict(model: Any, images: list[np.ndarray], source: str) -> list[dict[str, Any]]:
    return model.predict([{"image": image, "meta": {"source": source}} for image in images])
