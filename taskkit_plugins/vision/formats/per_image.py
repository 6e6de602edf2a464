"""The base of formats with a label file per image, paired by name wherever each is kept."""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from taskkit import BadSample, Lines, Node, Sample, Shared, UserError, counted, listing, read_text
from taskkit_plugins.vision.discover.folder import Folder
from taskkit_plugins.vision.discover.image_sets import find_image_sets, listed
from taskkit_plugins.vision.discover.pairing import Pair, Pairing, pair_files
from taskkit_plugins.vision.discover.paths import is_image
from taskkit_plugins.vision.discover.splits import SplitName, group_splits, split_of
from taskkit_plugins.vision.formats.base import FAULTS, Format, Reading
from taskkit_plugins.vision.labels.annotations import Annotations

Splits = dict[str, tuple[Node, list[Pair]]]
"""The keys that select each split, and its pairs."""


class PerImageFormat(Format):
    """The labelled images under `data_dir`: all, those in the folders of one `split`, or those
    that the files `image_set` list. `image_dir` and `label_dir` narrow the search within it."""

    max_bytes: ClassVar[int] = 16 << 20
    unlabelled_is_empty: ClassVar[bool] = False
    """Whether the format leaves out the label file of an image without objects."""
    names_its_image: ClassVar[bool] = False
    """Whether a label file can do without a namesake. `read` then gets it as its own image."""
    challenge: ClassVar[str] = "Main"
    """Which of VOC's folders of lists is for this format."""

    def __init__(
        self,
        data_dir: str,
        split: SplitName | None = None,
        image_set: list[str] | str | None = None,
        image_dir: str = "",
        label_dir: str = "",
        encoding: Shared[str | None] = None,
    ) -> None:
        self.root, self.encoding = Path(data_dir).expanduser(), encoding
        pairs, _ = self.pair(Folder(self.root), image_dir, label_dir)
        self.all_pairs = pairs
        if not pairs:
            raise UserError(f"{self.root / label_dir}: holds no {self.title}; check the path.")
        if image_set:
            files = [image_set] if isinstance(image_set, str) else image_set
            self.pairs = [
                pair for at in files for pair in self.select(pairs, self.root / at, split)
            ]
        else:
            self.pairs = self._by_split(pairs).get(split, []) if split else self._usable(pairs)

    @classmethod
    def pair(cls, folder: Folder, image_dir: str, label_dir: str) -> Pairing:
        return pair_files(folder, cls.suffixes, cls.recognises, image_dir, label_dir)

    def select(self, pairs: list[Pair], image_set: Path, split: str | None) -> list[Pair]:
        return listed(pairs, Lines(image_set, self.encoding))

    def parse(self, source: str, image: Path) -> Annotations:
        """Read the label file `source`. Raises `BadSample` if it is not in the format."""
        raise NotImplementedError

    def read(self, source: str, image: Path) -> Sample:
        try:
            annotations = self.parse(source, image)
        except (*FAULTS, zlib.error):
            raise BadSample(f"the file is unlike other {self.title}; repair it", source) from None
        return self.sample(image, annotations, source)

    def text_of(self, source: str) -> str:
        return read_text(self.root / source, self.encoding, max_bytes=self.max_bytes)

    def lines_of(self, source: str) -> Iterator[tuple[str, str]]:
        """The place and the text of each line that is not blank."""
        numbered = enumerate(map(str.strip, self.text_of(source).split("\n")), 1)
        return ((f"{source}:{number}", line) for number, line in numbered if line)

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> Sample:
        image, file = self.pairs[index]
        source = (file or image or Path()).as_posix()
        path = self.root / (image or source)
        if not image and not (self.names_its_image and path.is_file()):
            raise BadSample("no image of this name is in the data folder; add it", source)
        if file:
            return self.read(source, path)
        if not self.unlabelled_is_empty:
            raise BadSample(f"a listed image has no {self.suffixes[0]} file; add it", source)
        note = "an image has no label file, and is taken to hold no objects"
        return self.sample(path, Annotations(notes=[note]), source)

    def digest(self) -> str:
        """Sum up the names and the labels, so that a resume notices an edit."""
        crc = 0
        for file in (self.root / pair.label for pair in self.pairs if pair.label):
            with suppress(OSError), file.open("rb") as content:  # reported when it is read
                crc = zlib.crc32(content.read(self.max_bytes), crc)
        return "\n".join([*self.groups(), str(crc)])

    def files_to_watch(self, indices: Iterable[int]) -> Iterator[list[Path]]:
        """Give each image and its masks. Labels that are text are in the `digest`."""
        for image, label in map(self.pairs.__getitem__, indices):
            masks = self.masks_of(label) if label and is_image(label) else []
            yield [self.root / file for file in (image, *masks) if file]

    def masks_of(self, first: Path) -> list[Path]:
        """List the masks of the image whose label file is `first`."""
        return [first]

    def groups(self) -> list[str]:
        return [pair.path.as_posix() for pair in self.pairs]

    @classmethod
    def _usable(cls, pairs: list[Pair]) -> list[Pair]:
        return [pair for pair in pairs if pair.label or cls.unlabelled_is_empty]

    @classmethod
    def _by_split(cls, pairs: list[Pair]) -> dict[str, list[Pair]]:
        return group_splits({pair: split_of(pair.folder) for pair in cls._usable(pairs)})

    @classmethod
    def find(cls, folder: Folder) -> Reading | None:
        pairs, outdone = cls.pair(folder, "", "")
        if not pairs:
            return None
        if not (any(map(all, pairs)) or cls.names_its_image):  # such as one file for a whole video
            reason = f"looks like {cls.title}, but no image in its split has its name"
            folder.passed[reason] = [folder.root / pair.path for pair in pairs]
            return None
        choices, read = cls.divide(folder, pairs)
        description = f"{cls.title}: " + ", ".join(
            f"{_shown(node, group, folder)} ({split}, {counted(len(group), 'image')})"
            for split, (node, group) in choices.items()
        )
        used = {pair for _, group in choices.values() for pair in group}
        rest = [pair for pair in cls._usable(pairs) if pair not in used]

        def files(some: Iterable[Pair]) -> list[Path]:
            return [folder.root / file for pair in some for file in pair if file]

        base = cls.node(data_dir=str(folder.root))
        return Reading(
            description,
            {split: base | node for split, (node, _) in choices.items()},
            labelled=lambda: sum(all(pair) for pair in pairs),
            used=lambda: [*read, *files(used), *cls.also_read(folder, used)],
            spare={
                "in no split": files(rest),
                "other labels cover more of the same images": files(outdone),
            },
        )

    @classmethod
    def also_read(cls, folder: Folder, pairs: Iterable[Pair]) -> Iterable[Path]:
        """The files that belong to the data besides these pairs."""
        return ()

    @classmethod
    def divide(cls, folder: Folder, pairs: list[Pair]) -> tuple[Splits, list[Path]]:
        """Divide the pairs into splits, and name the lists that say how. They outrank folders."""
        keys = f"image_set or split of a {cls.__name__} in Train.dataset and Eval.dataset"
        sets, splits = find_image_sets(folder, pairs, keys, cls.challenge), {}
        for split, (paths, group) in sets.splits.items():
            names = [path.relative_to(folder.root).as_posix() for path in paths]
            splits[split] = {"image_set": names if len(names) > 1 else names[0]}, group
        if splits:
            return splits, sets.lists
        groups = cls._by_split(pairs)
        whole = len(groups.get("train", ())) == len(cls._usable(pairs))
        return {name: ({} if whole else {"split": name}, part) for name, part in groups.items()}, []


def _shown(node: Node, group: list[Pair], folder: Folder) -> str:
    """The lists or the folders that a split comes from."""
    places = node.get("image_set") or [folder.root.name / pair.folder for pair in group]
    return listing(list(dict.fromkeys([places] if isinstance(places, str) else places)), 3)
