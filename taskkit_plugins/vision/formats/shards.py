"""Tar shards in WebDataset's layout: a sample is the files whose names differ only in suffix."""

import json
import re
import tarfile
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate, islice
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import NonNegativeInt

from taskkit import BadSample, Cache, Sample, Shared, UserError, counted, listing, log
from taskkit_plugins.vision.discover.folder import SAMPLED, Folder
from taskkit_plugins.vision.discover.splits import SplitName, group_splits, split_of
from taskkit_plugins.vision.formats import tar_index
from taskkit_plugins.vision.formats.base import FAULTS, Format, Reading, place_of
from taskkit_plugins.vision.formats.labelme import LabelMeDataSet, annotations_in
from taskkit_plugins.vision.formats.legend import legend_from, with_legend
from taskkit_plugins.vision.labels.annotations import Annotations
from taskkit_plugins.vision.labels.classes import class_name, in_order
from taskkit_plugins.vision.labels.regions import read_regions, text_shape

_LOG_SECONDS = 5


class Shards(Format):
    """The samples of the `.tar` files under `data_dir`: of all, or of those of one `split`."""

    suffixes = (".tar",)
    label: ClassVar[str]
    """A pattern for the suffix of a sample's label."""
    short_labels: ClassVar[bool] = False
    """Whether the index holds the distinct labels."""

    def __init__(
        self,
        data_dir: str,
        split: SplitName | None = None,
        encoding: Shared[str | None] = None,
        cache_disk_mb: Shared[NonNegativeInt] = Cache.DEFAULT_MB,
    ) -> None:
        self.root, self.encoding = Path(data_dir).expanduser(), encoding
        every = self.shards(Folder(self.root))
        self.files = _by_split(every, self.root).get(split, []) if split else every
        if not self.files:
            raise UserError(f"{self.root}: holds no {self.title}; check the path and split.")
        indexes, cache, told = [], Cache(cache_disk_mb), time.monotonic()
        for done, file in enumerate(self.files, 1):
            indexes.append(tar_index.index_of(file, self.label, self.short_labels, cache))
            if time.monotonic() - told > _LOG_SECONDS:
                told = time.monotonic()
                log.info(
                    "Indexed %d of %s; later runs reuse that",
                    done,
                    counted(len(self.files), "shard"),
                )
        self._starts = [0, *accumulate(len(index["image"]) for index in indexes)]
        self._crcs = [int(index["crc"]) for index in indexes]
        # Whole arrays, which worker processes share instead of copying.
        self._index = {
            name: np.concatenate([index[name] for index in indexes])
            for name in ("image", "label", "keys", "values", "unused")
        }
        self._key_starts = np.append(0, np.flatnonzero(self._index["keys"] == 0) + 1)
        if unused := sorted(set(self._index.pop("unused").tolist())):
            log.warning("Not used: the files in the shards that end in %s", listing(unused))

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> Sample:
        file = self.files[place_of(index, self._starts)[0]]
        key = self._index["keys"][self._key_starts[index] : self._key_starts[index + 1] - 1]
        source = f"{file.name}: {key.tobytes().decode()}"
        image, label = (self._member(file, role, index, source) for role in ("image", "label"))
        try:
            return self.read(image, label, source)
        except FAULTS:
            raise BadSample(f"a label is not as in {self.expected}; correct it", source) from None

    def _member(self, file: Path, role: str, index: int, source: str) -> bytes:
        start, size = self._index[role][index].tolist()
        if start < 0:
            count = "no" if start == tar_index.ABSENT else "more than one"
            raise BadSample(f"a sample in a shard has {count} {role}; give it one", source)
        with suppress(OSError), file.open("rb", buffering=0) as shard:
            shard.seek(start)
            if len(data := shard.read(size)) == size:
                return data
        raise UserError(f"{file}: this shard has gone or been cut since the start. Restore it.")

    def read(self, image: bytes, label: bytes, source: str) -> Sample:
        return self.sample(image, self.parse(self._text(label), source), source)

    def parse(self, text: str, source: str) -> Annotations:
        raise NotImplementedError

    def _text(self, data: bytes) -> str:
        return data.decode(self.encoding or "utf-8").removeprefix("\ufeff")

    def _lines(self) -> set[str]:
        """Collect the lines of all labels. Those that cannot be decoded are named when read."""
        lines: set[str] = set()
        for value in set(self._index["values"].tobytes().split(b"\0")):
            with suppress(*FAULTS):
                lines.update(_lines_of(self._text(value)))
        return lines

    def groups(self) -> list[str]:
        return tar_index.texts_in(self._index["keys"])

    def digest(self) -> str:
        return f"{zlib.crc32(self._index['keys'].data)} {self._crcs}"

    def files_to_watch(self, indices: Iterable[int]) -> list[list[Path]]:
        return [[file] for file in self.files]

    @classmethod
    def shards(cls, folder: Folder) -> list[Path]:
        """List the tar files, if any of them begins with samples that have this kind of label."""
        files = folder.named(r".*\.tar", 3)
        return files if any(map(cls.claims, files[:SAMPLED])) else []

    @classmethod
    def claims(cls, file: Path) -> bool:
        roles = set()
        with suppress(UserError, tarfile.TarError):  # reading the shard names its damage
            members = tar_index.members_of(file) if file.suffix.lower() == ".tar" else ()
            for _, suffix, member, archive in islice(members, SAMPLED):
                role = tar_index.role_of(suffix, cls.label)
                if role == "label" and (content := archive.extractfile(member)):
                    role = role if cls.recognises(content.read(4096).decode("latin-1")) else None
                roles.add(role)
        return roles >= {"image", "label"}

    @classmethod
    def recognises(cls, head: str) -> bool:
        return True

    @classmethod
    def find(cls, folder: Folder) -> Reading | None:
        if not (files := cls.shards(folder)):
            return None
        splits, base = _by_split(files, folder.root), cls.node(data_dir=str(folder.root))
        used = [file for group in splits.values() for file in group]
        sizes = (f"{split}, {counted(len(group), 'shard')}" for split, group in splits.items())
        return Reading(
            f"{cls.title}: {'; '.join(sizes)}",
            {split: base | {"split": split} for split in splits},
            labelled=lambda: len(cls(str(folder.root))),
            used=lambda: used,
            spare={"in no split": sorted(set(files) - set(used))},
        )


class ClassShards(Shards):
    """Tar shards whose samples have a `.cls` file, with a class's name or number on each line."""

    title, label, holds, short_labels = "tar shards with classes", "cls", ("tags",), True
    expected = "tar shards with a text file KEY.cls beside each image"

    @property
    def classes(self) -> list[str]:
        return in_order(set(map(class_name, self._lines())))

    def parse(self, text: str, source: str) -> Annotations:
        return Annotations(tags=_lines_of(text))


class TextShards(Shards):
    """Tar shards whose samples have a `.txt` file, with the one line that the image shows."""

    title, label, holds, short_labels = "tar shards with texts", r"(gt\.)?txt", ("text",), True
    expected = "tar shards with one line of text in KEY.txt beside each image"

    @property
    def characters(self) -> set[str]:
        return set("".join(self._lines()))

    def parse(self, text: str, source: str) -> Annotations:
        [line] = _lines_of(text) or [""]
        return Annotations(text=line)


class ShapeShards(Shards):
    """Tar shards whose samples have a `.json` file: LabelMe's, or PaddleOCR's list of regions."""

    title, label, holds = "tar shards with shapes", "json", ("boxes", "polygons")
    expected = "tar shards with LabelMe's file or a list of regions in KEY.json beside each image"

    @classmethod
    def recognises(cls, head: str) -> bool:
        return LabelMeDataSet.recognises(head) or bool(re.search(r'"transcription"\s*:', head))

    def parse(self, text: str, source: str) -> Annotations:
        content: Any = json.loads(text)
        if not isinstance(content, list):
            return annotations_in(content, source)
        try:
            polygons, texts = read_regions(content, source)
        except BadSample as error:
            raise BadSample(error.cause, source) from None
        return Annotations(list(map(text_shape, texts, polygons)))


class MaskShards(Shards):
    """Tar shards whose samples have a `.mask.png`, `.seg.png` or `.label.png` file."""

    title, label = "tar shards with masks", tar_index.MASK
    expected = "tar shards with KEY.mask.png beside each image"

    def __init__(
        self,
        data_dir: str,
        split: SplitName | None = None,
        labels_file: Shared[str | None] = None,
        encoding: Shared[str | None] = None,
        cache_disk_mb: Shared[NonNegativeInt] = Cache.DEFAULT_MB,
    ) -> None:
        super().__init__(data_dir, split, encoding, cache_disk_mb)
        self.legend = legend_from(labels_file, encoding)

    def read(self, image: bytes, label: bytes, source: str) -> Sample:
        meta = {"source": source, "listed_classes": self.legend.names}
        return {"image": image, "label": label, "meta": meta}

    @classmethod
    def find(cls, folder: Folder) -> Reading | None:
        return with_legend(super().find(folder), folder)


def _lines_of(text: str) -> list[str]:
    return [line for line in map(str.strip, re.split(r"[\r\n]", text)) if line]


def _by_split(files: list[Path], root: Path) -> dict[str, list[Path]]:
    return group_splits({file: split_of(file.relative_to(root)) for file in files})
