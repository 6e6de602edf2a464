"""Data sets with a label file per image, paired by name wherever each of the two is kept."""

from pathlib import Path
from typing import Any, ClassVar, Literal

from taskkit import BadSample, Layout, Lines, Node, Sample, Shared, UserError, read_text
from taskkit_plugins.objdet.formats.pairs import Pair, image_sets, listed, pair_files
from taskkit_plugins.vision.layouts import assign_splits, split_of

MAX_LABEL_BYTES = 16 << 20


class PairedDataSet:
    """The labelled images under `data_dir`: all, those in the folders of one `split`, or those
    that the file `image_set` lists. `image_dir` and `label_dir` narrow the search within it."""

    title: ClassVar[str]
    suffix: ClassVar[str]
    unlabelled_is_empty: ClassVar[bool]
    """Whether the format leaves out the label file of an image without objects."""

    def __init__(
        self,
        data_dir: str,
        split: Literal["train", "val", "test"] | None = None,
        image_set: str | None = None,
        image_dir: str = "",
        label_dir: str = "",
        encoding: Shared[str | None] = None,
    ) -> None:
        self.root, self.encoding = Path(data_dir).expanduser(), encoding
        pairs = pair_files(self.root, self.suffix, self.recognises, image_dir, label_dir)
        if not pairs:
            raise UserError(f"{self.root / label_dir}: has no {self.title} labels; check the path.")
        if image_set:
            self.pairs = listed(pairs, Lines(self.root / image_set, encoding))
        else:
            self.pairs = [
                p for p in self._usable(pairs) if not split or split == split_of(p.folder)
            ]

    @staticmethod
    def recognises(head: str) -> bool:
        """Whether a file that begins like this is in the format."""
        raise NotImplementedError

    def parse(self, text: str, source: str, image: Path) -> dict[str, Any]:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> Sample:
        image, file = self.pairs[index]
        source = (file or image or Path()).as_posix()
        if image is None:
            raise BadSample("no image of this name is in the data folder; add it", source)
        if file:
            label = self.parse(self._text(self.root / file), source, self.root / image)
        elif self.unlabelled_is_empty:
            note = "an image has no label file, and is taken to hold no objects"
            label = {"boxes": [], "names": [], "notes": [note]}
        else:
            raise BadSample(f"a listed image has no {self.suffix} file; add it", source)
        return {"image": self.root / image, "label": label, "meta": {"source": source}}

    def _text(self, file: Path) -> str:
        if file.is_file() and file.stat().st_size > MAX_LABEL_BYTES:
            raise UserError(
                f"{file}: over the limit of {MAX_LABEL_BYTES >> 20} MB for the labels of one "
                "image. Cut the image into tiles."
            )
        return read_text(file, self.encoding)

    def groups(self) -> list[str]:
        return [pair.path.as_posix() for pair in self.pairs]

    @classmethod
    def _usable(cls, pairs: list[Pair]) -> list[Pair]:
        return [pair for pair in pairs if pair.label or cls.unlabelled_is_empty]

    @classmethod
    def find(cls, folder: Path, encoding: str | None) -> tuple[Layout, int] | None:
        """The layout of this format's files under `folder`, and how many images they label."""
        if not (pairs := pair_files(folder, cls.suffix, cls.recognises)):
            return None
        choices = cls._splits(folder, pairs, encoding)
        description = f"{cls.title}: " + ", ".join(
            f"{node.get('image_set') or folder.name / group[0].folder} "
            f"({split}, {len(group)} images)"
            for split, (node, group) in choices.items()
        )
        used = {pair for _, group in choices.values() for pair in group}
        spare = [pair for pair in pairs if pair not in used]
        unlabelled = [] if cls.unlabelled_is_empty else [pair for pair in spare if not pair.label]
        for reason, rest in ("in no split", cls._usable(spare)), ("without a label", unlabelled):
            if rest:
                description += f"; not used: {len(rest)} images {reason}, such as {rest[0].path}"
        base = {"name": cls.__name__, "data_dir": str(folder)}
        splits = {split: base | node for split, (node, _) in choices.items()}
        return Layout(description, splits), sum(all(pair) for pair in pairs)

    @classmethod
    def _splits(
        cls, folder: Path, pairs: list[Pair], encoding: str | None
    ) -> dict[str, tuple[Node, list[Pair]]]:
        """The keys that select each split, and its pairs. Lists outrank the folders' names."""
        keys = f"image_set or split of a {cls.__name__} in Train.dataset and Eval.dataset"
        if lists := image_sets(folder, pairs, keys):
            return {
                split: (
                    {"image_set": path.relative_to(folder).as_posix()},
                    listed(pairs, Lines(path, encoding)),
                )
                for split, path in lists.items()
            }
        groups: dict[str | None, list[Pair]] = {}
        for pair in cls._usable(pairs):
            groups.setdefault(split_of(pair.folder), []).append(pair)
        if len(groups) == 1:
            return {"train": ({}, cls._usable(pairs))}
        places = [folder / group[0].folder for group in groups.values()]
        return {
            name: ({"split": name}, groups[name]) for name in assign_splits(folder, places, keys)
        }
