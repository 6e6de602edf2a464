"""The base of formats with a label file per image, paired by name wherever each is kept."""

import zlib
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Literal

from taskkit import BadSample, Lines, Node, Sample, Shared, UserError, counted, listing, read_text
from taskkit_plugins.vision.discover.choice import Format, Reading
from taskkit_plugins.vision.discover.folder import Folder
from taskkit_plugins.vision.discover.image_sets import find_image_sets, listed
from taskkit_plugins.vision.discover.pairing import Pair, Pairing, pair_files
from taskkit_plugins.vision.discover.splits import group_splits, split_of
from taskkit_plugins.vision.labels.annotations import Annotations

SplitName = Literal["train", "val", "test"]


class PerImageFormat(Format):
    """The labelled images under `data_dir`: all, those in the folders of one `split`, or those
    that the file `image_set` lists. `image_dir` and `label_dir` narrow the search within it."""

    suffixes: ClassVar[tuple[str, ...]]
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
        image_set: str | None = None,
        image_dir: str = "",
        label_dir: str = "",
        encoding: Shared[str | None] = None,
    ) -> None:
        self.root, self.encoding = Path(data_dir).expanduser(), encoding
        pairs, _ = self.pair(Folder(self.root), image_dir, label_dir)
        if not pairs:
            raise UserError(f"{self.root / label_dir}: holds no {self.title}; check the path.")
        if image_set:
            self.pairs = listed(pairs, Lines(self.root / image_set, encoding))
        else:
            self.pairs = self._by_split(pairs).get(split, []) if split else self._usable(pairs)

    @classmethod
    def pair(cls, folder: Folder, image_dir: str, label_dir: str) -> Pairing:
        return pair_files(folder, cls.suffixes, cls.recognises, image_dir, label_dir)

    @staticmethod
    def recognises(head: str) -> bool:
        """Whether a file that begins like this is in the format."""
        raise NotImplementedError

    def parse(self, text: str, source: str, image: Path) -> Annotations:
        """Read the text of a label file. Raises `BadSample` if it is not in the format."""
        raise NotImplementedError

    def read(self, source: str, image: Path) -> Sample:
        return self.sample(image, self.parse(self.text_of(source), source, image), source)

    def text_of(self, source: str) -> str:
        return read_text(self.root / source, self.encoding, max_bytes=self.max_bytes)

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
        choices = cls._splits(folder, pairs)
        description = f"{cls.title}: " + ", ".join(
            f"{node.get('image_set') or folder.root.name / group[0].folder} "
            f"({split}, {counted(len(group), 'image')})"
            for split, (node, group) in choices.items()
        )
        used = {pair for _, group in choices.values() for pair in group}
        spare = [pair for pair in pairs if pair not in used]
        unlabelled = [] if cls.unlabelled_is_empty else [pair for pair in spare if not pair.label]
        rests = {"in no split": cls._usable(spare), "without a label": unlabelled}
        unused = [
            f"{len(rest)} images {why}: {listing([pair.path for pair in rest], 3)}"
            for why, rest in rests.items()
            if rest
        ]
        unused += [f"other labels cover more of the same images: {at}" for at in outdone]
        base = cls.node(data_dir=str(folder.root))
        splits = {split: base | node for split, (node, _) in choices.items()}
        return Reading(description, splits, unused, lambda: sum(all(pair) for pair in pairs))

    @classmethod
    def _splits(cls, folder: Folder, pairs: list[Pair]) -> dict[str, tuple[Node, list[Pair]]]:
        """The keys that select each split, and its pairs. Lists outrank the folders' names."""
        keys = f"image_set or split of a {cls.__name__} in Train.dataset and Eval.dataset"
        if lists := find_image_sets(folder, pairs, keys, cls.challenge):
            return {
                split: ({"image_set": path.relative_to(folder.root).as_posix()}, group)
                for split, (path, group) in lists.items()
            }
        groups = cls._by_split(pairs)
        whole = len(groups.get("train", ())) == len(cls._usable(pairs))
        return {name: ({} if whole else {"split": name}, group) for name, group in groups.items()}
