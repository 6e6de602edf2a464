"""Choosing the format in which a task reads a folder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal

from taskkit import Layout, Node, UserError, listing
from taskkit_plugins.vision.discover.folder import Folder, head
from taskkit_plugins.vision.discover.paths import LIST_FILE, names_an_image
from taskkit_plugins.vision.images import ImageSource
from taskkit_plugins.vision.labels.annotations import Annotations
from taskkit_plugins.vision.labels.views import Part, View


@dataclass(frozen=True)
class Reading(Layout):
    """A layout in one format. `labelled` counts its images, when formats compete."""

    labelled: Callable[[], int] = int
    label_format: str = ""


class Format:
    """A dataset that can also recognise its own files in a folder."""

    title: ClassVar[str]
    """What the log calls its files."""
    expected: ClassVar[str]
    """What they look like, for a user whose folder has none."""
    holds: ClassVar[tuple[Part, ...]] = ()
    view: ClassVar[View] = View({"boxes", "polygons", "points"})
    """Each task reads through a subclass that has its own."""

    @classmethod
    def find(cls, folder: Folder) -> Reading | None:
        """The layout of this format's files, if there are any."""
        raise NotImplementedError

    @classmethod
    def node(cls, **keys: Any) -> Node:
        return {"name": cls.__name__, **keys}

    @classmethod
    def variant(cls, name: str = "", **attributes: Any) -> Any:
        """A subclass with other class attributes, and perhaps another config name."""
        attributes |= {"__doc__": cls.__doc__, "__module__": cls.__module__}
        return type(name or cls.__name__, (cls,), attributes)

    def sample(self, image: ImageSource, annotations: Annotations, source: str) -> dict[str, Any]:
        label = self.view.take(annotations, image, source)
        notes = annotations.notes
        return {"image": image, "label": label, "notes": notes, "meta": {"source": source}}


class Formats:
    """The formats that one task reads, by their names for `Global.label_format`.

    Each group of names in `preferred` is tried in turn, and then the rest. `subject` is what
    messages call the labels.
    """

    def __init__(
        self, subject: str, table: Mapping[str, type[Format]], *preferred: Sequence[str]
    ) -> None:
        self.subject, self.table = subject, dict(table)
        first = [name for group in preferred for name in group]
        self.groups = [*preferred, [name for name in table if name not in first]]
        self.names: Any = Literal[(*first, *self.groups[-1])]
        """The type of a task's `label_format`."""
        self.datasets = {kind.__name__: kind for kind in table.values()}
        """The rows for the task's table of components."""

    def look(self, folder: Folder) -> Reading | None:
        """The folder's layout, or None if it has none of these formats."""
        readings = (self._choose(folder, group) for group in self.groups)
        return next(filter(None, readings), None)

    def find(
        self, root: Path, encoding: str | None = None, label_format: str | None = None
    ) -> Reading:
        """The layout of the folder `root`, or a refusal that says what was expected."""
        folder = Folder(root.resolve(), encoding, label_format)
        if reading := self.look(folder):
            return reading
        if label_format and label_format not in self.table:
            raise UserError(f"Global.label_format: use one of {listing(list(self.table), 30)}.")
        forms = [self.table[name].expected for name in self.groups[0]]
        others = [name for group in self.groups[1:] for name in group]
        expected = self.table[label_format].expected if label_format else "; or ".join(forms)
        if others and not label_format:
            expected += f". These formats are read too: {listing(others, 30)}"
        lists = folder.named(LIST_FILE, depth=3)
        lines = ((at, line) for at in lists for line in head(at).splitlines())
        near = next(((at, line) for at, line in lines if names_an_image(line)), None)
        hint = f"\n{near[0]} names images, but in another form: {near[1][:120]!r}" if near else ""
        raise UserError(
            f"{root}: found no {label_format or self.subject} labels. Expected {expected}.{hint}"
        )

    def _choose(self, folder: Folder, group: Sequence[str]) -> Reading | None:
        """The layout in `label_format`, or else in the format that labels the most images."""
        found, refusals = {}, []
        for name in group:
            try:
                if folder.label_format in (None, name) and (seen := self.table[name].find(folder)):
                    found[name] = replace(seen, label_format=name)
            except UserError as error:
                refusals.append(error)
        if refusals:
            way = f" To read its other labels, add -o Global.label_format={min(found, default='')}"
            raise UserError(f"{refusals[0]}{way if found else ''}")
        if len(found) < 2:
            return next(iter(found.values()), None)
        counts = {name: reading.labelled() for name, reading in found.items()}
        best = [name for name, count in counts.items() if count == max(counts.values())]
        if len(best) > 1:
            readings = "".join(f"\n  {name}: {found[name].description}" for name in best)
            raise UserError(
                f"{folder.root}: its {' and '.join(best)} labels cover {counts[best[0]]} images "
                f"each.{readings}\nChoose one, as in -o Global.label_format={best[0]}"
            )
        layout = found.pop(best[0])
        others = f"the {' and '.join(found)} labels cover fewer images; Global.label_format chooses"
        return replace(layout, unused=[*layout.unused, others])


def left_out(folder: Folder, reasons: Mapping[str, list[Path]]) -> list[str]:
    """The phrases for `Layout.unused`, from the files that each reason leaves out."""
    return [f"{why}: {folder.shown(paths)}" for why, paths in reasons.items() if paths]
