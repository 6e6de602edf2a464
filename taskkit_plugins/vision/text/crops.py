"""The text regions of a detection set, as recognition samples."""

import math
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from taskkit import (
    Arrays,
    BadSample,
    Builder,
    Cache,
    Kind,
    Problems,
    Sample,
    Shared,
    UserError,
    counted,
    log,
)
from taskkit_plugins.vision.geometry import crop_polygon, quad_of, resize
from taskkit_plugins.vision.images import cache_key, edit, probe, read_deep
from taskkit_plugins.vision.images.sources import ImageSource, losses_of, marked
from taskkit_plugins.vision.labels.regions import DONT_CARE, parse_regions, placeholders_among
from taskkit_plugins.vision.labels.samples import readable, source_of, take_notes

_MEMORY_MB, _LOG_SECONDS = 512, 5


class TextCrops:
    """One sample per transcribed region of the dataset `pages`.

    A page is decoded once, when one of its crops is first needed. They are scaled down to
    `max_height` if taller, and kept in the disk cache. With `objects`, the regions are labelled
    with classes instead of texts, so none is turned or doubted.
    """

    def __init__(
        self,
        pages: Annotated[Builder, Kind("dataset")],
        margin: NonNegativeFloat = 0.0,
        max_height: PositiveInt = 96,
        objects: bool = False,
        cache_disk_mb: Shared[NonNegativeInt] = Cache.DEFAULT_MB,
    ) -> None:
        self.pages, self._cache = pages(), Cache(cache_disk_mb)
        self._room, self._cropped, self._told = _MEMORY_MB << 20, 0, time.monotonic()
        self.margin, self.max_height, self.objects = margin, max_height, objects
        self._polygons: dict[int, list[np.ndarray]] = {}
        self._crops: dict[int, list[np.ndarray]] = {}
        self._faults: dict[int, tuple[str, str]] = {}
        self._entries: list[tuple[int, int, str, str]] = []  # page, crop, label, source
        problems = Problems()
        for page in range(len(self.pages)):
            self._list(page, problems)
        untyped = placeholders_among(Counter(text for _, _, text, _ in self._entries))
        for _, _, text, place in self._entries:
            if text in untyped:
                problems.add(f"a region still has the placeholder {text}; it is left out", place)
        self._entries = [entry for entry in self._entries if entry[2] not in untyped]
        if problems.causes and not self._entries:
            raise UserError(f"no region has a text to learn: {' '.join(problems.lines())}")
        for line in problems.lines():
            log.warning(f"Cropping {counted(len(self.pages), 'page')}: {line}")

    def _list(self, page: int, problems: Problems) -> None:
        source = ""
        try:
            sample = self.pages[page]
            source = source_of(sample)
            note = take_notes(sample, problems)
            try:
                size = probe(sample["image"])
            except BadSample:
                size = None  # each of its crops is counted as unreadable when it is asked for
            regions = parse_regions(sample["label"], size, note, source)
        except BadSample as error:
            self._faults[page] = error.cause, error.detail
            self._entries.append((page, 0, "", source))
            return
        kept: list[np.ndarray] = []
        for index, (polygon, text, ignored) in enumerate(zip(*regions, strict=True)):
            place = f"{source} region {index + 1}"
            if text in DONT_CARE or not text.strip():
                problems.add("a region is don't-care or has no text; it is left out", source)
            elif not ignored:
                if not self.objects and _runs_down(polygon, text):
                    problems.add("a text runs down its region, which is turned to the left", place)
                    polygon = np.roll(quad_of(polygon), -1, axis=0)
                self._entries.append((page, len(kept), text, place))
                kept.append(polygon)
        self._polygons[page] = kept
        entries = [] if self.objects or isinstance(sample["label"], str) else sample["label"]
        if named := sum("untranscribed" in entry for entry in entries):
            note("a region has a class and no text; the class's name is taken as its text", named)

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, index: int) -> Sample:
        page, crop, label, source = self._entries[index]
        if page not in self._faults:
            try:
                image = self._crops_of(page)[crop]
            except BadSample as error:
                self._faults[page] = error.cause, error.detail
        if page in self._faults:
            cause, detail = self._faults[page]
            raise BadSample(
                cause, f"{source} ({detail})" if source and detail else source or detail
            )
        return {"image": image, "label": label, "meta": {"source": source}}

    def _crops_of(self, page: int) -> list[np.ndarray]:
        """Take them from memory, which holds the first pages and the last, or else from disk."""
        if page in self._crops:
            return self._crops[page]
        source, outlines, key = self.pages[page]["image"], self._polygons[page], None
        if isinstance(source, Path | str | bytes):
            key = cache_key(source, "crops", self.margin, self.max_height, *outlines)
        if found := key and self._cache.get(key):
            crops = _unpacked(found)
        else:
            crops = self._cut_all(source, outlines)
            if key:
                self._cache.put(key, _packed(crops))
        if self._room < 0:
            self._crops.popitem()
        self._room -= sum(crop.nbytes for crop in crops)
        return self._crops.setdefault(page, crops)

    def _cut_all(self, source: ImageSource, outlines: list[np.ndarray]) -> list[np.ndarray]:
        image = read_deep(source)
        self._cropped += 1
        if time.monotonic() - self._told > _LOG_SECONDS and 1 < self._cropped <= len(self.pages):
            self._told = time.monotonic()
            log.info("Cropped %d of %s", self._cropped, counted(len(self.pages), "page"))
        return [edit(image, self._cut, outline) for outline in outlines]

    def _cut(self, image: np.ndarray, polygon: np.ndarray) -> np.ndarray:
        crop = crop_polygon(image, polygon, self.margin)
        if len(crop) > self.max_height:
            size = self.max_height, max(1, crop.shape[1] * self.max_height // len(crop))
            crop = resize(crop, size, "area")
        return crop

    def digest(self) -> str:
        return "\n".join([*self.groups(), *(label for _, _, label, _ in self._entries)])

    def files_to_watch(self, indices: Iterable[int]) -> Iterable[Iterable[Path]]:
        pages = dict.fromkeys(self._entries[index][0] for index in indices)
        if declared := getattr(self.pages, "files_to_watch", None):
            return declared(pages)
        images = (sample["image"] for sample in readable(self.pages, pages))
        return [[image] for image in images if isinstance(image, Path)]

    def groups(self) -> list[str]:
        """Each crop's page, so that no page lands on both sides of a held-out split."""
        if hasattr(self.pages, "groups"):
            names = self.pages.groups()
        else:
            names = [str(page) for page in range(len(self.pages))]
        return [names[page] for page, *_ in self._entries]


def _packed(crops: list[np.ndarray]) -> Arrays:
    return {
        "values": np.concatenate([np.ravel(crop) for crop in crops]),
        "shapes": np.array([crop.shape for crop in crops]),
        "losses": np.array(losses_of(crops[0]), str),
    }


def _unpacked(entry: Arrays) -> list[np.ndarray]:
    shapes, losses = entry["shapes"], entry["losses"].tolist()
    crops = list(map(np.reshape, np.split(entry["values"], shapes.prod(1).cumsum()[:-1]), shapes))
    plain = not losses and crops[0].dtype == np.uint8
    return crops if plain else [marked(crop, losses) for crop in crops]


def _runs_down(polygon: np.ndarray, text: str) -> bool:
    """Whether a region is too narrow for its text to stand side by side."""
    if len(text.strip()) < 3:
        return False
    quad = quad_of(polygon).tolist()
    return math.dist(quad[0], quad[3]) >= 2 * math.dist(quad[0], quad[1])
