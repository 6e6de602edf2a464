"""Pages as a data set to correct: images with their boxes and text, laid out as PPOCRLabel does."""

import json
import re
import shutil
import unicodedata
from pathlib import Path

import cv2
import numpy as np

from taskkit_plugins.ocr.results import Page, Region
from taskkit_plugins.vision.documents import Sheet
from taskkit_plugins.vision.geometry import Affine, quarter_turns

_COPIED = (".bmp", ".jpeg", ".jpg", ".png")
_LISTS = "Label.txt", "Cache.cach"
"""PPOCRLabel saves only the checked pages to the first, and keeps the others in the second."""
_KEYWORD = re.compile("(?<=tru)e|(?<=fals)e|(?<=nul)l")
"""PPOCRLabel respells JSON's keywords even within a text, unless a letter is escaped."""


class LabelWriter:
    """Fills `folder`. Its paths start with `name`, which is what the folder will be called."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name

    def add(self, sheet: Sheet, page: Page, stem: str) -> None:
        """A page that lay turned is saved upright."""
        self._folder.mkdir(exist_ok=True)
        stem = re.sub(r"[^\w ().+-]", "_", unicodedata.normalize("NFC", stem))
        source, size = sheet.source, (page.height, page.width)
        unchanged = not page.number and not page.angle
        if unchanged and isinstance(source, Path) and source.suffix.lower() in _COPIED:
            file = Path(shutil.copyfile(source, self._folder / f"{stem}{source.suffix}"))
        else:
            image = quarter_turns(page.image(), -page.angle // 90)
            file, size = self._folder / f"{stem}.png", image.shape[:2]
            file.write_bytes(cv2.imencode(".png", image)[1].tobytes())
        upright = Affine((page.height, page.width)).rotate(-page.angle, size)
        entries = ", ".join(_entry(region, upright, size) for region in page.regions)
        for name in _LISTS:
            with (self._folder / name).open("a", encoding="utf-8", errors="replace") as listed:
                listed.write(f"{self._name}/{file.name}\t[{entries}]\n")


def _entry(region: Region, upright: Affine, size: tuple[int, int]) -> str:
    outline = region.quad if len(region.box) == 4 else np.array(region.box)
    points = upright.points(outline).round().clip(0, size[::-1]).astype(int).tolist()
    text = json.dumps(region.text, ensure_ascii=False)
    text = _KEYWORD.sub(lambda letter: f"\\u{ord(letter[0]):04x}", text)
    return f'{{"transcription": {text}, "points": {points}, "difficult": false}}'
