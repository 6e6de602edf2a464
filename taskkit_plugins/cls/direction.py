"""Text direction: the classes are angles, and any recognition data teaches them once turned."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import PositiveInt

from taskkit import Builder, Kind, Layout, Sample, Shared, UserError
from taskkit_plugins.vision.geometry import quarter_turns
from taskkit_plugins.vision.images import edit, image_of, read_deep
from taskkit_plugins.vision.labels import ClassList, listed_classes, source_of
from taskkit_plugins.vision.text import ANGLES, find_angles, find_text_data
from taskkit_plugins.vision.transforms import RecAug, RecResizeImg, Share


def is_direction(classes: list[str]) -> bool:
    return bool(classes) and set(classes) <= set(ANGLES)


def find_direction_data(
    folder: Path, angles: list[str], encoding: str | None, label_format: str | None
) -> Layout:
    """Find images that are labelled with angles, or failing that, upright text to turn."""
    if labelled := find_angles(folder, angles, encoding):
        return labelled
    text = find_text_data(folder, encoding, label_format)
    return Layout(
        f"{text.description}; taken as upright text, and turned by {' and '.join(angles)} degrees",
        {split: {"name": "RotatedText", "text": node} for split, node in text.splits.items()},
        text.unused,
    )


class RotatedText:
    """Each upright image of the dataset `text`, turned anticlockwise by each listed angle."""

    def __init__(
        self, text: Annotated[Builder, Kind("dataset")], label_list: Shared[ClassList] = None
    ) -> None:
        self.classes = listed_classes(label_list) or ["0", "180"]
        if not is_direction(self.classes):
            raise UserError(f"Global.label_list must hold angles out of {', '.join(ANGLES)}.")
        self._text = text()
        self.generated = getattr(self._text, "generated", False)
        self.part_sizes = [n * len(self.classes) for n in getattr(self._text, "part_sizes", [])]
        self.draw = self._draw if hasattr(self._text, "draw") else None

    def __len__(self) -> int:
        return len(self._text) * len(self.classes)

    def __getitem__(self, index: int) -> Sample:
        line, turn = divmod(index, len(self.classes))
        return _turned(self._text[line], self.classes[turn])

    def _draw(self, rng: np.random.Generator) -> Sample:
        return _turned(self._text.draw(rng), str(rng.choice(self.classes)))

    def groups(self) -> list[str]:
        """Group all turns of an image, so that they stay on one side of a held-out split."""
        names = self._text.groups() if hasattr(self._text, "groups") else range(len(self._text))
        return [str(name) for name in names for _ in self.classes]


def _turned(sample: Sample, angle: str) -> Sample:
    image = edit(read_deep(image_of(sample)), quarter_turns, int(angle) // 90)
    return {"image": image, "label": angle, "meta": {"source": f"{source_of(sample)} at {angle}"}}


@dataclass
class BaseDataAugmentation(RecAug):
    """`RecAug` without the bending."""

    tia_prob: Share = field(default=0, init=False)


class ClsResizeImg(RecResizeImg):
    """`RecResizeImg` that squeezes any line to the one width."""

    def __init__(self, image_shape: tuple[Literal[1, 3], PositiveInt, PositiveInt]) -> None:
        super().__init__(image_shape, max_squeeze=None)
