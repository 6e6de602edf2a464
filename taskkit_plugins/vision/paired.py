"""Data sets with a label file per image, paired by name wherever each of the two is kept."""

import zlib
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Literal

from taskkit import BadSample, Lines, Node, Sample, Shared, UserError, counted, listing, read_text
from taskkit_plugins.vision.image_sets import find_image_sets, listed
from taskkit_plugins.vision.layouts import Reading, group_splits, split_of
from taskkit_plugins.vision.pairs import Pair, Pairing, pair_files

SplitName = Literal["train", "val", "test"]


class PairedDataSet:
    """The labelled images under `data_dir`: all, those in the folders of one `split`, or those
    that the file `image_set` lists. `image_dir` and `label_dir` narrow the search within it."""

    title: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]
    max_bytes: ClassVar[int] = 16 << 20
    unlabelled_is_empty: ClassVar[bool] = False
    """Whether the format leaves out the label file of an image without objects."""
    names_its_image: ClassVar[bool] = False
    """Whether `parse` can do without an image of the label file's name."""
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
        pairs, _ = self.pair(self.root, image_dir, label_dir)
        if not pairs:
            raise UserError(f"{self.root / label_dir}: holds no {self.title}; check the path.")
        if image_set:
            self.pairs = listed(pairs, Lines(self.root / image_set, encoding))
        else:
            self.pairs = self._by_split(pairs).get(split, []) if split else self._usable(pairs)

    @classmethod
    def pair(cls, root: Path, image_dir: str, label_dir: str) -> Pairing:
        return pair_files(root, cls.suffixes, cls.recognises, image_dir, label_dir)

    @staticmethod
    def recognises(head: str) -> bool:
        """Whether a file that begins like this is in the format."""
        raise NotImplementedError

    def parse(self, text: str, source: str, image: Path | None) -> Sample:
        """The sample's `label`, and perhaps `notes` on what was repaired."""
        raise NotImplementedError

    def read(self, file: Path, source: str, image: Path | None) -> Sample:
        return self.parse(read_text(file, self.encoding, max_bytes=self.max_bytes), source, image)

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> Sample:
        image, file = self.pairs[index]
        source, path = (file or image or Path()).as_posix(), image and self.root / image
        if not path and not (self.names_its_image and (self.root / source).is_file()):
            raise BadSample("no image of this name is in the data folder; add it", source)
        if file:
            fields = self.read(self.root / file, source, path)
        elif self.unlabelled_is_empty:
            note = "an image has no label file, and is taken to hold no objects"
            fields = self.parse("", source, path) | {"notes": [note]}
        else:
            raise BadSample(f"a listed image has no {self.suffixes[0]} file; add it", source)
        return {"image": path, "meta": {"source": source}} | fields

    def digest(self) -> str:
        """Of the names and the labels, so that a resume notices an edit."""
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
        return group_splits({pair: split_of(pair.folder) for pair in cls._usable(pairs)})[0]

    @classmethod
    def find(cls, folder: Path, encoding: str | None) -> Reading | None:
        """The layout of this format's files under `folder`."""
        pairs, outdone = cls.pair(folder, "", "")
        if not pairs:
            return None
        choices = cls._splits(folder, pairs, encoding)
        description = f"{cls.title}: " + ", ".join(
            f"{node.get('image_set') or folder.name / group[0].folder} "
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
        base = {"name": cls.__name__, "data_dir": str(folder)}
        splits = {split: base | node for split, (node, _) in choices.items()}
        return Reading(description, splits, unused, lambda: sum(all(pair) for pair in pairs))

    @classmethod
    def _splits(
        cls, folder: Path, pairs: list[Pair], encoding: str | None
    ) -> dict[str, tuple[Node, list[Pair]]]:
        """The keys that select each split, and its pairs. Lists outrank the folders' names."""
        keys = f"image_set or split of a {cls.__name__} in Train.dataset and Eval.dataset"
        if lists := find_image_sets(folder, pairs, encoding, keys, cls.challenge):
            return {
                split: ({"image_set": path.relative_to(folder).as_posix()}, group)
                for split, (path, group) in lists.items()
            }
        groups = cls._by_split(pairs)
        whole = len(groups.get("train", ())) == len(cls._usable(pairs))
        return {name: ({} if whole else {"split": name}, group) for name, group in groups.items()}
