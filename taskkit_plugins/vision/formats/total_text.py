"""Total-Text's polygons: a text file per image, with lists of x and y and a transcription."""

import re
from pathlib import Path

import numpy as np

from taskkit_plugins.vision.formats.per_image import PerImageFormat
from taskkit_plugins.vision.labels.annotations import Annotations
from taskkit_plugins.vision.labels.regions import text_shape

_WORD = re.compile(
    r"x: \[\[([-\d\s]*)\]\],\s*y: \[\[([-\d\s]*)\]\],\s*ornt: \[[^\]]*\],\s*"
    r"""transcriptions: \[(?:u?(['"])(.*)\3)?\]"""
)


class TotalTextDataSet(PerImageFormat):
    """Images with a Total-Text file each. The text `#` marks a don't-care region."""

    title, suffixes, holds = "Total-Text files", (".txt",), ("boxes", "polygons")
    signature = r"^x: \[\["

    def parse(self, source: str, image: Path) -> Annotations:
        text, found = self.text_of(source), Annotations()
        for across, down, _, word in _WORD.findall(text):  # long lists run over several lines
            outline = np.array([across.split(), down.split()], float).T
            found.shapes.append(text_shape("###" if word == "#" else word, outline))
        if _WORD.sub("", text).strip():
            raise ValueError
        return found
