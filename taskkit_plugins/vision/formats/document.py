"""The base of formats in which one structured file holds the labels of many images."""

import json
import mmap
import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from taskkit import BadSample, Node, Sample, Shared, UserError, counted, listing, read_text
from taskkit_plugins.vision.discover.folder import SAMPLED, Folder, head
from taskkit_plugins.vision.discover.paths import locate, stem_of, tidy
from taskkit_plugins.vision.discover.splits import SplitName, group_splits, split_of
from taskkit_plugins.vision.formats.base import FAULTS, Reading
from taskkit_plugins.vision.formats.indexed import IndexedFormat, Locator
from taskkit_plugins.vision.labels.annotations import Annotations
from taskkit_plugins.vision.labels.samples import spread

_MOST_SEARCHED = 2 << 30  # the limit of `read_text`


class Entry(NamedTuple):
    """One image in a document."""

    name: str
    labels: Any
    subset: str = ""
    """The split that the file puts it in, as written."""


class DocumentFormat(IndexedFormat):
    """The images that `annotation_file` labels: all, or those that it puts in one `split`."""

    depth = 4
    keys = "annotation_file and image_dir under Train.dataset and Eval.dataset, without --data"

    def __init__(
        self,
        annotation_file: str,
        image_dir: str,
        split: SplitName | None = None,
        label_column: Shared[str | None] = None,
        encoding: Shared[str | None] = None,
    ) -> None:
        self.path, self.root = Path(annotation_file).expanduser(), Path(image_dir).expanduser()
        self.label_column, self.encoding = label_column, encoding
        every = self._load()
        self.entries = _by_split(every).get(split, []) if split else every
        self._find: Locator | None = None

    def load(self) -> list[Entry]:
        """Read the file. Only what fails for the whole of it is raised here."""
        raise NotImplementedError

    def annotations(self, labels: Any, image: Path, source: str) -> Annotations:
        raise NotImplementedError

    def _load(self) -> list[Entry]:
        try:
            return self.load()
        except FAULTS as error:
            raise UserError(
                f"{self.path}: this is not {self.title} as its tool writes it "
                f"({type(error).__name__}: {error}). Export the labels again."
            ) from None

    def json(self, object_hook: Callable[[Node], Any] | None = None) -> Any:
        try:
            return json.loads(read_text(self.path, self.encoding), object_hook=object_hook)
        except (ValueError, RecursionError) as error:
            remedy = "Export the labels again."
            raise UserError(f"{self.path}: not valid JSON ({error}). {remedy}") from None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_find": None}

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, index: int) -> Sample:
        name, labels, _ = self.entries[index]
        image, source = self._image(name), f"{self.path.name}: {name}"
        try:
            annotations = self.annotations(labels, image, source)
        except FAULTS:
            cause = f"an image's labels are not in the form of {self.title}; export them again"
            raise BadSample(cause, source) from None
        return self.sample(image, annotations, source)

    def _image(self, name: str) -> Path:
        self._find = self._find or self.locator(
            self.path, self.root, self.groups(), Folder(self.root)
        )
        return self._find(name) or self.root / tidy(name)

    def files_to_watch(self, indices: Iterable[int]) -> list[list[Path]]:
        images = [[self._image(self.entries[index].name)] for index in indices]
        return images + [[self.path]] * (self.digest is None)

    def groups(self) -> list[str]:
        return [tidy(entry.name) for entry in self.entries]

    def digest(self) -> str:
        return f"{zlib.crc32(read_text(self.path, self.encoding).encode()):08x}"

    @classmethod
    def listed(cls, file: Path, folder: Folder) -> list[Entry]:
        """The file's entries without their labels."""
        if (cls, file) not in folder.notes:
            entries = cls(str(file), "", encoding=folder.encoding).entries
            folder.notes[cls, file] = [entry._replace(labels=None) for entry in entries]
        return folder.notes[cls, file]

    @classmethod
    def names(cls, file: Path, folder: Folder, some: bool = False) -> tuple[list[str], int]:
        names = [tidy(entry.name) for entry in cls.listed(file, folder)]
        return names, len(names)

    @classmethod
    def locator(cls, file: Path, root: Path, names: list[str], folder: Folder) -> Locator:
        """Find images as written, or by their paths' tails if none of them is there as written.

        Tools write the folders of their own machines. A name that several entries share is never
        matched alone, since the one that is there may be another's.
        """
        if any(locate(root, name) for name in spread(names, SAMPLED) if _near(name)):
            return lambda name: locate(root, name)
        uses = Counter(map(stem_of, set(names)))

        def find(name: str) -> Path | None:
            found = locate(root, name) or locate(root, f"/{name}") or cls.search(root, name, folder)
            own = found and found.parent.name == Path(tidy(name)).parent.name
            return found if own or uses[stem_of(name)] < 2 else None

        return find

    @classmethod
    def search(cls, root: Path, name: str, folder: Folder) -> Path | None:
        """Find an image in some way that is particular to the format."""
        return None

    @classmethod
    def node_of(cls, file: Path, root: Path, folder: Folder) -> Node:
        return cls.node(annotation_file=str(file), image_dir=str(root))

    @classmethod
    def find(cls, folder: Folder) -> Reading | None:
        """Find the files, and divide the training file by the splits that it states."""
        reading = super().find(folder)
        if not reading or "train" not in reading.splits:
            return reading
        node = reading.splits["train"]
        file = Path(node["annotation_file"])
        entries = cls.listed(file, folder)
        parts, subsets = _by_split(entries), sorted({entry.subset for entry in entries})
        others = {split: other for split, other in reading.splits.items() if split != "train"}
        if len(subsets) < 2:
            return reading
        if len(parts) < 2 or others.keys() & parts:
            why = "other files hold" if len(parts) > 1 else "it takes train, val and test to name"
            phrase = f"how {file.name} divides its images ({listing(subsets)}), as {why} the splits"
            return replace(reading, unused=[*reading.unused, phrase])
        sizes = (f"{split}, {counted(len(part), 'image')}" for split, part in parts.items())
        whole = f"train, {counted(len(entries), cls.unit)}"
        rest = len(entries) - sum(map(len, parts.values()))
        return replace(
            reading,
            description=reading.description.replace(whole, "; ".join(sizes), 1),
            splits={split: node | {"split": split} for split in parts} | others,
            unused=[f"{counted(rest, 'image')} that {file.name} puts in no split"] * bool(rest),
        )


def _near(name: str) -> bool:
    """Whether a path is relative. An absolute one is always matched by its tail."""
    return not tidy(name).startswith("/") and ":" not in name


def _by_split(entries: list[Entry]) -> dict[str, list[Entry]]:
    splits = {subset: split_of(Path(subset)) for subset in {entry.subset for entry in entries}}
    groups = group_splits({at: splits[entry.subset] for at, entry in enumerate(entries)})
    return {split: [entries[at] for at in group] for split, group in groups.items()}


def mentions(path: Path, *words: str) -> bool:
    """Whether the file has all these words. It may be huge, so it is searched and not parsed.

    One that is too large to read is judged by its beginning, so that it is refused at once.
    """
    with suppress(OSError, ValueError):  # it is empty
        if path.stat().st_size <= _MOST_SEARCHED:
            with (
                path.open("rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
            ):
                codec = "utf-16-le" if b"\0" in data[:4] else "utf-8"
                return all(data.find(word.encode(codec)) >= 0 for word in words)
    return any(word in head(path) for word in filter(None, words))
