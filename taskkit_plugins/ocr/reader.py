"""From an input to its pages' text: find, read, settle which way is up, put in order."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from taskkit import SkipSample, UserError, listing, log, runtime
from taskkit_plugins.ocr import orientation
from taskkit_plugins.ocr.finding import Box, find_boxes
from taskkit_plugins.ocr.models import choose_models, open_model, split_overrides
from taskkit_plugins.ocr.order import reading_order
from taskkit_plugins.ocr.reading import Reading, is_legible, read_boxes, read_turned
from taskkit_plugins.ocr.results import Line, Page
from taskkit_plugins.vision.documents import Sheet, sheets_of
from taskkit_plugins.vision.images import decode, with_range

_TOGETHER = 4
"""This many pages' boxes are sorted by width into batches."""
_BLANK = "no text was found on a page"
_ILLEGIBLE = (
    "little of a page's text could be read; if it is in another script, choose the recogniser "
    "with --lang or --rec"
)
_Angle = Annotated[
    Literal[0, 90, 180, 270],
    BeforeValidator(lambda text: int(text) if str(text).isdecimal() else text),
]


class PageOptions(BaseModel):
    """What one call or request may set, beside the detector's thresholds."""

    min_confidence: float = Field(0.0, ge=0, le=1, description="Leave out boxes below this")
    columns: bool = Field(False, description="Read column by column, not across the page")
    angle: _Angle | None = Field(None, description="Of all pages; worked out if not given")
    dpi: int | None = Field(None, ge=10, le=1200, description="For PDF pages")


class _Options(PageOptions):
    thresholds: Mapping[str, Any]


@dataclass
class _Draft:
    """A page on its way. It holds crops, and never the whole image."""

    sheet: Sheet
    size: tuple[int, int] = 0, 0
    angle: int | None = None
    """None until it is settled."""
    boxes: list[Box] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    losses: set[str] = field(default_factory=set)
    error: str | None = None


class Reader:
    """Reads pages with a detector and a recogniser, from any number of threads.

    Each model is what `taskkit.load` takes or gives. The defaults are PP-OCRv6 small, or for `rec`
    the published one for `lang`. `cls` turns single boxes. `configs` describes .pdparams weights,
    by role. `overrides` are as in `taskkit.load`, but start with a role or else with `Global`. A
    model that is loaded already keeps its engine.
    """

    def __init__(
        self,
        det: Any = None,
        rec: Any = None,
        cls: Any = None,
        *,
        lang: str | None = None,
        engine: str | None = None,
        configs: Mapping[str, Any] | None = None,
        overrides: Sequence[str] | Mapping[str, Any] = (),
        allow_imports: bool = False,
    ) -> None:
        models = choose_models(det, rec, cls, lang)
        configs, named = configs or {}, {"det": det, "rec": rec, "cls": cls}
        for role, config in configs.items():
            if role not in named:
                raise UserError(f"configs: unknown role {role}; known: {listing([*named])}.")
            if config and not named[role]:
                raise UserError(f"--{role}-config describes the weights in --{role}; add those.")
        own = split_overrides(overrides, [*models])
        options = {"engine": engine, "allow_imports": allow_imports}
        self._models = {
            role: open_model(role, model, configs.get(role), overrides=own[role], **options)
            for role, model in models.items()
        }
        self.det, self.rec = self._models["det"], self._models["rec"]
        self.cls: Any = self._models.get("cls")
        whole_pages = self.cls and self.cls.derived.get("whole_pages")
        self._for_pages: Any = self.cls if whole_pages else None
        self._for_boxes: Any = None if whole_pages else self.cls

    def read(self, inputs: Any, **options: Any) -> list[Page]:
        """Give the pages of one input, or of a list. For the options, see `stream`.

        An input is a path, a folder, bytes, a file object, a Pillow image or a BGR array, and a
        file may be a PDF. A page that cannot be read is logged and has an `error`; if none can,
        that is raised.
        """
        pages = list(self.stream(inputs, **options))
        failed = [page for page in pages if page.error]
        if failed and len(failed) == len(pages):
            raise UserError(f"{failed[0].name}: {failed[0].error}")
        for page in failed:
            log.warning("%s: %s", page.name, page.error)
        return pages

    def stream(
        self,
        inputs: Any,
        *,
        min_confidence: float = 0.0,
        columns: bool = False,
        angle: int | None = None,
        dpi: int | None = None,
        **thresholds: Any,
    ) -> Iterator[Page]:
        """Give pages one at a time, in flat memory.

        Regions under `min_confidence` are left out. `columns` reads down each column. `angle` says
        how all the pages lie, so that it is not worked out. `dpi` is for PDFs. `thresholds` are
        keys of the detector's `PostProcess`, such as `box_thresh`.
        """
        given = {"min_confidence": min_confidence, "columns": columns, "angle": angle, "dpi": dpi}
        try:
            options = _Options.model_validate(given | {"thresholds": thresholds})
        except ValidationError as error:
            fault = error.errors()[0]
            rule = fault["msg"].removeprefix("Input ")
            raise UserError(f"{fault['loc'][0]}: got {fault['input']!r}, but {rule}.") from None
        self.det.predict([], **thresholds)  # refuses a wrong one now
        items = inputs if isinstance(inputs, list | tuple) or _is_generator(inputs) else [inputs]
        sheets = (sheet for item in items for sheet in sheets_of(item, options.dpi))
        groups = iter(lambda: list(islice(sheets, _TOGETHER)), [])
        work = partial(self._read_group, options)
        return (page for pages in _overlapped(work, groups) for page in pages)

    def _read_group(self, options: _Options, sheets: list[Sheet]) -> list[Page]:
        drafts = [_Draft(sheet, angle=options.angle) for sheet in sheets]
        for draft in drafts:
            _attempt(draft, partial(self._search, draft, options))
        self._read(drafts)
        for draft in drafts:
            if draft.angle is None and draft.boxes:
                _attempt(draft, partial(self._confirm, draft, options))
        self._read([draft for draft in drafts if not draft.readings])
        return [self._page(draft, options) for draft in drafts]

    def _views(self, draft: _Draft) -> dict[str, np.ndarray]:
        """Decode the page for each role. Only a deep image looks different to each."""
        image, views = draft.sheet.image(), {}
        draft.size = image.shape[1], image.shape[0]
        for role, model in self._models.items():
            own = model.derived.get("input_range") or self.det.derived.get("input_range")
            views[role] = decode(with_range(image, own), note=draft.losses.add)
        return views

    def _search(self, draft: _Draft, options: _Options) -> None:
        views = self._views(draft)
        if self._for_pages and draft.angle is None:
            [guess] = self._for_pages.predict(views["cls"])
            draft.angle = int(guess["label"]) if "label" in guess else None
        draft.boxes = self._find(draft, views, draft.angle or 0, options)
        if draft.angle is None and (not draft.boxes or orientation.runs_upwards(draft.boxes)):
            self._turn(draft, views, options)

    def _confirm(self, draft: _Draft, options: _Options) -> None:
        if not orientation.is_upright(draft.readings, self._turned_reader(draft)):
            self._turn(draft, self._views(draft), options)

    def _turn(self, draft: _Draft, views: Mapping[str, np.ndarray], options: _Options) -> None:
        """Settle the page's angle, and search it again the right way up."""
        found = {0: draft.boxes, 90: self._find(draft, views, 90, options)}
        read = self._turned_reader(draft)
        draft.angle = angle = orientation.best_angle(found[0], found[90], read)
        if angle:
            draft.boxes = found.get(angle) or self._find(draft, views, angle, options)
            draft.readings = []

    def _find(
        self, draft: _Draft, views: Mapping[str, np.ndarray], angle: int, options: _Options
    ) -> list[Box]:
        return find_boxes(self.det, views, angle, draft.sheet.name, options.thresholds)

    def _turned_reader(self, draft: _Draft) -> orientation.Read:
        return partial(read_turned, self.rec, name=draft.sheet.name)

    def _read(self, drafts: list[_Draft]) -> None:
        boxes = [box for draft in drafts for box in draft.boxes]
        name = " or ".join(draft.sheet.name for draft in drafts)
        readings = iter(read_boxes(self.rec, self._for_boxes, boxes, name))
        for draft in drafts:
            draft.readings = list(islice(readings, len(draft.boxes)))

    def _page(self, draft: _Draft, options: _Options) -> Page:
        sheet, notes, regions = draft.sheet, Counter(draft.losses), []
        if draft.error:
            return Page(sheet.input, sheet.number, error=draft.error)
        for reading in draft.readings:
            if not reading.text:
                notes["nothing could be read in a box; it is left out"] += 1
            elif (region := reading.region()).confidence < options.min_confidence:
                notes["a box is under --min-confidence; it is left out"] += 1
            else:
                regions.append(region)
        if not draft.readings:
            notes[_BLANK] += 1
        elif not is_legible(draft.readings):
            notes[_ILLEGIBLE] += 1
        quads, texts = np.array([at.quad for at in regions]), [at.text for at in regions]
        order = reading_order(quads, texts, options.columns)
        lines = [Line([regions[at] for at in line]) for line in order]
        image = partial(_shown, sheet, self.det.derived.get("input_range"))
        place = sheet.input, sheet.number, *draft.size, draft.angle or 0
        return Page(*place, lines, dict(notes), _image=image)


def _is_generator(inputs: Any) -> bool:
    return isinstance(inputs, Iterator) and not hasattr(inputs, "read")


def _attempt(draft: _Draft, step: Callable[[], None]) -> None:
    try:
        step()
    except SkipSample as error:
        draft.error, draft.boxes = error.cause, []


def _shown(sheet: Sheet, input_range: Sequence[float] | None) -> np.ndarray:
    return decode(with_range(sheet.image(), input_range), note=lambda told_already: None)


def _overlapped(work: Callable[[Any], list[Page]], groups: Iterable[Any]) -> Iterator[list[Page]]:
    """Work on two groups at a time, so that the networks run while Python decodes and sorts."""
    if runtime.threads() == 1:
        yield from map(work, groups)
        return
    pending: deque[Future[list[Page]]] = deque()
    with ThreadPoolExecutor(2) as pool:
        for group in groups:
            pending.append(pool.submit(work, group))
            if len(pending) == 2:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
