"""Finding images of words or lines, for the tasks that learn from them."""

import codecs
import re
from pathlib import Path

from taskkit import Layout, Lines, Sample, Shared, UserError
from taskkit_plugins.vision.layouts import assign_splits, find_lists, split_of
from taskkit_plugins.vision.lmdb import find_databases
from taskkit_plugins.vision.paths import is_image, locate, tidy, walk

_QUOTED = re.compile(r'\s*([^\t]{1,1024}?\.\w{3,4})\s*,\s*"(.*)"\s*')
_KEYS = "Train.dataset to {name: QuotedList, data_dir, label_file}, without --data"


class QuotedList:
    """ICDAR's word lists: `word_1.png, "text"`, with `\\"` for a quote."""

    def __init__(self, data_dir: str, label_file: str, encoding: Shared[str | None] = None) -> None:
        self._root = Path(data_dir).expanduser()
        self._lines = Lines(Path(label_file).expanduser(), encoding)

    def __len__(self) -> int:
        return len(self._lines)

    def __getitem__(self, index: int) -> Sample:
        number, line = self._lines[index]
        entry = _QUOTED.fullmatch(line)
        if not entry:
            raise UserError(
                f'{self._lines.path}:{number}: write this line like the others: word.png, "text"'
            )
        return {
            "image": locate(self._root, entry[1]) or self._root / tidy(entry[1]),
            "label": re.sub(r'\\(["\\])', r"\1", entry[2]),
            "meta": {"source": f"{self._lines.path.name}:{number}"},
        }


def find_text_data(folder: Path, encoding: str | None = None) -> Layout:
    """Recognition data in any layout; failing that, a detection set to crop."""
    found = (
        find_lists(folder, "text", encoding)
        or _find_quoted(folder.resolve(), encoding)
        or find_databases(folder)
    )
    if found:
        return found
    if pages := find_lists(folder, "regions", encoding):
        crops = {name: {"name": "TextCrops", "pages": node} for name, node in pages.splits.items()}
        return Layout(f"{pages.description}; cropped by their polygons", crops)
    raise UserError(
        f"{folder}: found no text labels. Expected a list with lines of `path<TAB>text` or "
        '`word_1.png, "text"`, an LMDB database, or a text detection set. For a list with '
        "another separator, set Train.dataset to a SimpleDataSet with that delimiter."
    )


def _find_quoted(folder: Path, encoding: str | None) -> Layout | None:
    tree = list(walk(folder, depth=3))
    texts = [at / name for at, names in tree for name in names if name.lower().endswith(".txt")]
    firsts = {path: name for path in texts if (name := _first_image(path))}
    if not firsts:
        return None
    splits, described = {}, []
    for split, path in assign_splits(folder, list(firsts), _KEYS).items():
        roots = [path.parent] if locate(path.parent, firsts[path]) else []
        roots = roots or [at for at, _ in tree if locate(at, firsts[path])] or [path.parent]
        roots = [at for at in roots if split_of(at.relative_to(folder)) == split] or roots
        if len(roots) > 1:
            raise UserError(
                f"{path}: its images could be in {roots[0]} or {roots[1]}. "
                f"Move it beside them, or set {_KEYS}."
            )
        splits[split] = {"name": "QuotedList", "data_dir": str(roots[0]), "label_file": str(path)}
        count = len(Lines(path, encoding))
        described.append(f"{path.relative_to(folder)} ({split}, {count} lines)")
    return Layout(f"ICDAR word lists: {', '.join(described)}", splits)


def _first_image(path: Path) -> str | None:
    """Read leniently: a wrong encoding is reported when the list is opened."""
    with path.open("rb") as file:
        head = file.read(4096)
    wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    lines = head.decode("utf-16" if wide else "utf-8-sig", "replace").strip().splitlines()
    entry = _QUOTED.fullmatch(lines[0]) if lines else None
    return entry[1] if entry and is_image(entry[1]) else None
