"""Choosing the format in which a task reads a folder."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from taskkit import UserError, counted, listing
from taskkit_plugins.vision.discover.account import MAX_ACCOUNTED, take_account
from taskkit_plugins.vision.discover.folder import Folder, head
from taskkit_plugins.vision.discover.paths import names_an_image
from taskkit_plugins.vision.formats.base import Format, Reading
from taskkit_plugins.vision.formats.catalogue import ANNOTATED, unread_kind
from taskkit_plugins.vision.formats.indexed import IndexedFormat
from taskkit_plugins.vision.formats.lists import SimpleDataSet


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

    def find(
        self, root: Path, encoding: str | None = None, label_format: str | None = None, **keys: Any
    ) -> Reading:
        """The layout of the folder `root`, or a refusal that says what is there instead.

        `keys` are further `Global` keys that formats heed.
        """
        folder = Folder(root.resolve(), encoding, label_format, **keys)
        for group in self.groups:
            if reading := self._choose(folder, group):
                return self.accounted(folder, reading)
        if label_format and label_format not in self.table:
            raise UserError(f"Global.label_format: use one of {listing(list(self.table), 30)}.")
        forms = [self.table[name] for name in ([label_format] if label_format else self.groups[0])]
        expected = "; or ".join(
            kind.expected or kind.title for kind in forms or self.table.values()
        )
        others = [name for group in self.groups[1:] for name in group]
        if others and not label_format:
            expected += f". These formats are read too: {listing(others, 30)}"
        there = take_account(folder, (), folder.passed, partial(self._looks_like, folder)).phrases()
        holds = "".join(f"\n  {phrase}" for phrase in there) or " no files"
        raise UserError(
            f"{root}: found no {label_format or self.subject} labels. It holds:{holds}\n"
            f"Expected {expected}."
        )

    def accounted(self, folder: Folder, reading: Reading) -> Reading:
        """The reading with its account, and a phrase for every group of files that it leaves."""
        if not reading.used:
            vast = f"any files beside these labels, which are not looked for past {MAX_ACCOUNTED:,}"
            return replace(reading, unused=[*reading.unused, f"{vast} entries"])
        spare = {**folder.passed, **reading.spare}
        account = take_account(folder, reading.used(), spare, partial(self._looks_like, folder))
        return replace(reading, account=account, unused=[*reading.unused, *account.phrases()])

    def _looks_like(self, folder: Folder, file: Path) -> str:
        """Say what a file that is not read seems to be."""
        with suppress(UserError):  # it cannot be opened
            for name, kind in self.table.items():
                if kind.claims(file):
                    depth = len(file.relative_to(folder.root).parts) - 1
                    if issubclass(kind, IndexedFormat) and depth > kind.depth:
                        return f"looks like {kind.title}, but too deep (give --data its folder)"
                    return f"looks like {kind.title} (-o Global.label_format={name} tries it)"
            if known := unread_kind(file):
                return known
            for kind in ANNOTATED.values():
                if kind.claims(file):
                    return f"looks like {kind.title}, which holds no {self.subject} labels"
            listed = file.name.lower().endswith(SimpleDataSet.suffixes)
            for line in filter(names_an_image, head(file).splitlines() if listed else ()):
                return f"names images, but in another form ({line[:120]!r})"
        return "in no form that is read"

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
                f"{folder.root}: its {' and '.join(best)} labels cover "
                f"{counted(counts[best[0]], 'image')} each.{readings}\n"
                f"Choose one, as in -o Global.label_format={best[0]}"
            )
        layout = found.pop(best[0])
        others = f"the {' and '.join(found)} labels cover fewer images; Global.label_format chooses"
        return replace(layout, unused=[*layout.unused, others])
