"""The end-to-end score: a word counts if it is both found and read."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from taskkit import Dataset, Problems, Sample, SkipSample, UserError, counted, listing, log
from taskkit_plugins.ocr.results import Page, Region, Word
from taskkit_plugins.vision.documents import Sheet
from taskkit_plugins.vision.images import probe, read_deep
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


class Outcome(NamedTuple):
    """What became of a labelled region, or of a box that matches none."""

    kind: Literal["right", "misread", "missed", "false", "ignored"]
    points: Any
    label: str = ""
    read: str = ""


class Comparison(NamedTuple):
    outcomes: list[Outcome]
    sums: dict[str, int]


class Observer(Protocol):
    def add(self, page: Page, found: Comparison) -> None: ...

    def write(self, scores: Mapping[str, float], warnings: Sequence[str]) -> None: ...


class Score:
    """Boxes are matched as in text detection, and then their texts are compared.

    Read `sheets()`, and `add` each page in that order.
    """

    def __init__(self, dataset: Dataset, report: Observer | None = None) -> None:
        self.sums: Counter[str] = Counter()
        self.problems, self._dataset, self._report = Problems(), dataset, report
        self._samples: deque[Sample] = deque()

    def sheets(self) -> Iterator[Sheet]:
        for index in range(len(self._dataset)):
            source, sample = f"sample {index + 1}", {}
            try:
                sample = self._dataset[index]
                source, image = source_of(sample), sample["image"]
                _regions(sample, probe(image), Problems())  # a faulty label spares the reading
                name = str(image) if isinstance(image, Path) and image.exists() else source
                sheet = Sheet(name, None, partial(read_deep, image))
            except (SkipSample, UserError) as error:
                sheet = Sheet.faulty(source, error)
            self._samples.append(sample)
            yield sheet

    def add(self, page: Page) -> None:
        sample = self._samples.popleft()
        if page.error:
            self.sums["skipped"] += 1
            return
        found = compare(_regions(sample, (page.height, page.width), self.problems), page)
        self.sums.update(found.sums)
        if self._report:
            self._report.add(page, found)

    def finish(self) -> dict[str, float]:
        """Give the scores, and write the report."""
        skipped = self.sums["skipped"]
        scores = summarise(self.sums) | ({"skipped": skipped} if skipped else {})
        if self._report:
            self._report.write(scores, self.problems.lines())
        return scores


def _regions(sample: Sample, size: tuple[int, int], problems: Problems) -> Regions:
    source, note = source_of(sample), take_notes(dict(sample), problems)
    regions = parse_regions(sample["label"], size, note, source)
    untyped = [not text.strip() or text in PLACEHOLDERS for text in regions.texts]
    blank = np.array(untyped, bool) & ~regions.ignored
    if blank.any():
        note("a region has no text; it is taken as don't-care", int(blank.sum()))
    return regions._replace(ignored=regions.ignored | blank)


def units_of(truth: Regions, page: Page) -> Sequence[Region | Word]:
    """Give what is matched with the labels: words, if they are words and the boxes are lines."""

    def phrases(texts: Sequence[str]) -> float:
        return sum(len(text.split()) > 1 for text in texts) / max(len(texts), 1)

    lines_for_words = phrases(truth.texts) < 0.1 and phrases([r.text for r in page.regions]) > 0.2
    return page.words if lines_for_words else page.regions


def compare(truth: Regions, page: Page) -> Comparison:
    units = units_of(truth, page)
    pairs, dropped = match_regions(truth.polygons, truth.ignored, [unit.box for unit in units])
    texts = [(truth.texts[one].strip(), units[other].text) for one, other in pairs.items()]
    labelled = Counter(" ".join(compress(truth.texts, ~truth.ignored)).split())
    read = Counter(" ".join(unit.text for unit in compress(units, ~dropped)).split())
    sums = {
        "samples": 1,
        "regions": int((~truth.ignored).sum()),
        "boxes": int((~dropped).sum()),
        "found": len(pairs),
        "exact": sum(label == text for label, text in texts),
        "normalised": sum(normalise(label) == normalise(text) for label, text in texts),
        "words": labelled.total() + read.total(),
        "common_words": (labelled & read).total(),
    }
    return Comparison([*_outcomes(truth, units, pairs, dropped)], sums)


def _outcomes(
    truth: Regions, units: Sequence[Region | Word], pairs: dict[int, int], dropped: np.ndarray
) -> Iterator[Outcome]:
    for at, (outline, text) in enumerate(zip(truth.polygons, truth.texts, strict=True)):
        if at in pairs:
            unit, label = units[pairs[at]], text.strip()
            yield Outcome("right" if label == unit.text else "misread", unit.box, label, unit.text)
        else:
            yield Outcome("ignored" if truth.ignored[at] else "missed", outline, text)
    matched = set(pairs.values())
    for at, unit in enumerate(units):
        if at not in matched:
            yield Outcome("ignored" if dropped[at] else "false", unit.box, read=unit.text)


def summarise(sums: Counter[str]) -> dict[str, float]:
    if not sums["regions"]:
        raise UserError(
            "There is nothing to score: no readable page has a region with its text. "
            "Fill in the transcriptions, or score the boxes alone with taskkit eval."
        )
    mean = (sums["regions"] + sums["boxes"]) / 2
    return {
        "precision": sums["exact"] / max(sums["boxes"], 1),
        "recall": sums["exact"] / sums["regions"],
        "hmean": sums["exact"] / mean,
        "norm_hmean": sums["normalised"] / mean,
        "box_hmean": sums["found"] / mean,
        "word_f1": 2 * sums["common_words"] / sums["words"],
        "samples": sums["samples"],
    }
