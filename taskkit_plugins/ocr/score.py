"""The end-to-end score: a word counts if it is both found and read."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from taskkit import Dataset, Problems, UserError, counted, listing, log
from taskkit_plugins.ocr.pages import FAULTS, Page, attempt, cause_of
from taskkit_plugins.ocr.reader import Word
from taskkit_plugins.vision.images import read_deep
from taskkit_plugins.vision.labels import (
    PLACEHOLDERS,
    Regions,
    parse_regions,
    source_of,
    take_notes,
)
from taskkit_plugins.vision.scoring import match_regions, normalise


def open_split(task: Any, folder: Path, split: str | None) -> Dataset:
    """A split of a folder, as the detector's `task` reads it."""
    if not folder.is_dir():
        raise UserError(f"--data {folder}: not a folder. Name the folder that holds the data set.")
    layout = task.find_data(folder.resolve())
    log.info("Found in %s: %s", folder, layout.description)
    for phrase in layout.unused:
        log.warning("Not used: %s", phrase)
    split = split or (next(iter(layout.splits)) if len(layout.splits) == 1 else "val")
    if split not in layout.splits:
        raise UserError(
            f"No {split} split in {folder}, which has {listing(list(layout.splits))}; "
            "choose one with --split."
        )
    node = dict(layout.splits[split])
    pages = task.components["dataset"][node.pop("name")](**node | {"encoding": task.encoding})
    part = f"the {split} split" if len(layout.splits) > 1 else "all of it"
    log.info("Scoring %s: %s", part, counted(len(pages), "page"))
    return pages


def labelled_pages(dataset: Dataset, problems: Problems) -> Iterator[Page]:
    for index in range(len(dataset)):
        source = f"sample {index + 1}"
        try:
            sample = dataset[index]
            source, image = source_of(sample), sample["image"]
            name = str(image) if isinstance(image, Path) and image.exists() else source
            page = attempt(name, None, partial(read_deep, image))
            if page.image is not None:
                page = replace(page, truth=_truth(sample, page.image, problems))
        except FAULTS as error:
            page = Page(source, error=cause_of(error, source))
        yield page


def _truth(sample: dict[str, Any], image: np.ndarray, problems: Problems) -> Regions:
    source, note = source_of(sample), take_notes(sample, problems)
    regions = parse_regions(sample["label"], (image.shape[0], image.shape[1]), note, source)
    untyped = [not text.strip() or text in PLACEHOLDERS for text in regions.texts]
    blank = np.array(untyped, bool) & ~regions.ignored
    if blank.any():
        note("a region has no text; it is taken as don't-care", int(blank.sum()))
    return regions._replace(ignored=regions.ignored | blank)


class Score:
    """Boxes are matched as in text detection, and then their texts are compared."""

    def __init__(self) -> None:
        self.sums: Counter[str] = Counter()

    def add(self, truth: Regions, words: list[Word]) -> None:
        pairs, dropped = match_regions(truth.polygons, truth.ignored, [word.box for word in words])
        texts = [(truth.texts[one].strip(), words[other].text) for one, other in pairs.items()]
        self.sums.update(
            samples=1,
            regions=int((~truth.ignored).sum()),
            words=int((~dropped).sum()),
            found=len(pairs),
            exact=sum(label == text for label, text in texts),
            normalised=sum(normalise(label) == normalise(text) for label, text in texts),
        )

    def summary(self) -> dict[str, float]:
        sums = self.sums
        if not sums["regions"]:
            raise UserError(
                "There is nothing to score: no readable page has a region with its text. "
                "Fill in the transcriptions, or score the boxes alone with taskkit eval."
            )
        mean = (sums["regions"] + sums["words"]) / 2
        return {
            "precision": sums["exact"] / max(sums["words"], 1),
            "recall": sums["exact"] / sums["regions"],
            "hmean": sums["exact"] / mean,
            "norm_hmean": sums["normalised"] / mean,
            "box_hmean": sums["found"] / mean,
            "samples": sums["samples"],
        }
