"""What every format is: a dataset that can recognise its own files."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from taskkit import Layout, Node, Sample
from taskkit_plugins.vision.discover.account import Account
from taskkit_plugins.vision.discover.folder import Folder, head
from taskkit_plugins.vision.images.sources import ImageSource
from taskkit_plugins.vision.labels.annotations import Annotations
from taskkit_plugins.vision.labels.views import Part, View

FAULTS = TypeError, ValueError, LookupError, AttributeError, OverflowError, RecursionError
"""What Python raises when a parsed file does not have the structure that its reader expects."""


@dataclass(frozen=True)
class Reading(Layout):
    """A layout in one format."""

    labelled: Callable[[], int] = int
    """Counts its images, when formats compete."""
    used: Callable[[], Iterable[str | Path]] | None = None
    """Gives every file that it reads. None if they are too many to account for."""
    spare: Mapping[str, list[Path]] = field(default_factory=dict)
    """The files and folders that it leaves out, by reason."""
    label_format: str = ""
    account: Account | None = None


def format_of(layout: Layout) -> str:
    """Give the `Global.label_format` that a layout was read in."""
    return layout.label_format if isinstance(layout, Reading) else ""


def place_of(index: int, starts: Sequence[int]) -> tuple[int, int]:
    """Give the part that holds a sample, and its index there. `starts` ends with the total."""
    if not 0 <= index < starts[-1]:
        raise IndexError(index)
    part = bisect_right(starts, index) - 1
    return part, index - starts[part]


class Format:
    """A dataset that can also recognise its own files in a folder."""

    title: ClassVar[str]
    """What the log calls its files."""
    expected: ClassVar[str] = ""
    """What they look like, for a user whose folder has none."""
    suffixes: ClassVar[tuple[str, ...]] = ()
    signature: ClassVar[str] = "(?!)"
    """A pattern that the beginning of such a file contains."""
    holds: ClassVar[tuple[Part, ...]] = ()
    view: ClassVar[View] = View({"boxes", "polygons", "points"})
    """Each task reads through a subclass that has its own."""

    @classmethod
    def find(cls, folder: Folder) -> Reading | None:
        """The layout of this format's files, if there are any."""
        raise NotImplementedError

    @classmethod
    def recognises(cls, head: str) -> bool:
        """Whether a file that begins like this is in the format."""
        return bool(re.search(cls.signature, head, re.MULTILINE))

    @classmethod
    def claims(cls, file: Path) -> bool:
        return file.name.lower().endswith(cls.suffixes) and cls.recognises(head(file, 1 << 16))

    @classmethod
    def node(cls, **keys: Any) -> Node:
        return {"name": cls.__name__, **keys}

    @classmethod
    def variant(cls, name: str = "", **attributes: Any) -> Any:
        """A subclass with other class attributes, and perhaps another config name."""
        attributes |= {"__doc__": cls.__doc__, "__module__": cls.__module__}
        return type(name or cls.__name__, (cls,), attributes)

    def sample(self, image: ImageSource, annotations: Annotations, source: str) -> Sample:
        label = self.view.take(annotations, image, source)
        notes = annotations.notes
        return {"image": image, "label": label, "notes": notes, "meta": {"source": source}}
