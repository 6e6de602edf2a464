"""LMDB databases of text images, as the recognition benchmarks ship them."""

from collections.abc import Iterable
from itertools import accumulate
from os.path import commonpath
from pathlib import Path

import lmdb

from taskkit import BadSample, Sample, UserError
from taskkit_plugins.vision.discover.folder import Folder
from taskkit_plugins.vision.discover.splits import split_of
from taskkit_plugins.vision.formats.base import Format, Reading, place_of

_KEYS = "num-samples, image-000000001, label-000000001 and so on"
# The library refuses to open a database twice in one process.
_OPEN: dict[Path, tuple[int, lmdb.Environment]] = {}


class LMDBDataSet(Format):
    """Every database in or under `data_dir`."""

    title, expected = "LMDB", "an LMDB database"

    def __init__(self, data_dir: str) -> None:
        self._root = Path(data_dir).expanduser().resolve()
        self._folders = _databases(Folder(self._root))
        if not self._folders:
            raise UserError(
                f"{data_dir}: no LMDB database (data.mdb) is in or under this folder. "
                "Check data_dir, or pass --data."
            )
        self._starts = [0, *accumulate(map(_count, self._folders))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> Sample:
        at, row = place_of(index, self._starts)
        folder, number = self._folders[at], row + 1
        source = f"{folder.relative_to(self._root.parent)}:{number}"
        image, label = _read(folder, b"image-%09d" % number, b"label-%09d" % number)
        if image is None or label is None:
            raise BadSample("the database lacks this image or label; check num-samples", source)
        try:
            return {"image": image, "label": label.decode(), "meta": {"source": source}}
        except UnicodeDecodeError:
            raise BadSample("the label is not UTF-8; write the database again", source) from None

    def files_to_watch(self, indices: Iterable[int]) -> list[list[Path]]:
        return [[folder / "data.mdb"] for folder in self._folders]

    @classmethod
    def find(cls, folder: Folder) -> Reading | None:
        """A split is a folder that names one, with all the databases under it."""
        if not (databases := _databases(folder)):
            return None
        top = Path(commonpath(databases))
        named: dict[str | None, list[Path]] = {}
        for child in sorted({Path(*path.parts[: len(top.parts) + 1]) for path in databases}):
            # The benchmarks' release has training, validation and, for its test sets, evaluation.
            name = child.relative_to(top)
            split = "test" if name.name == "evaluation" else split_of(name)
            named.setdefault(split, []).append(child)
        if list(named) == [None]:
            named = {"train": [top]}
        if None in named or any(len(rivals) > 1 for rivals in named.values()):
            raise UserError(
                f"{top}: cannot tell the splits of {folder.shown(sum(named.values(), []))}. "
                "Move the databases into folders named train, val and test."
            )
        chosen = {str(split): rivals[0] for split, rivals in named.items()}
        return Reading(
            "LMDB: " + ", ".join(f"{path.name} ({split})" for split, path in chosen.items()),
            {split: cls.node(data_dir=str(path)) for split, path in chosen.items()},
            labelled=lambda: sum(map(_count, databases)),
            used=lambda: [at / "data.mdb" for at in databases],
        )


def _databases(folder: Folder) -> list[Path]:
    return [at for at, names in folder.walk(depth=4) if "data.mdb" in names]


def _count(folder: Path) -> int:
    (count,) = _read(folder, b"num-samples")
    if count is None or not count.strip().isdigit():
        raise UserError(f"{folder}: num-samples is missing or no number. The keys are {_KEYS}.")
    return int(count)


def _read(folder: Path, *keys: bytes) -> list[bytes | None]:
    try:
        with _environment(folder).begin() as transaction:
            return [transaction.get(key) for key in keys]
    except (lmdb.Error, OSError) as error:
        raise UserError(f"{folder}: cannot read this database ({error}). Copy it again.") from None


def _environment(folder: Path) -> lmdb.Environment:
    file = (folder / "data.mdb").stat()
    real = folder.resolve()
    if real in _OPEN and _OPEN[real][0] != file.st_mtime_ns:
        _OPEN.pop(real)[1].close()
    if real not in _OPEN:
        if not file.st_size:
            raise OSError("data.mdb is empty")
        environment = lmdb.open(str(real), readonly=True, lock=False, readahead=False)
        # Reading past the end of a mapped file would kill the process.
        if file.st_size < (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]:
            environment.close()
            raise OSError("data.mdb is cut off")
        _OPEN[real] = file.st_mtime_ns, environment
    return _OPEN[real][1]
