"""Splitting the lines of a label list into paths and labels."""

import json
import re
from itertools import islice
from pathlib import Path

from taskkit import Lines, UserError, log
from taskkit_plugins.vision.discover.paths import IMAGE_NAME, locate, names_an_image, tidy

WORD_ENTRY = re.compile(rf"\s*(?!{IMAGE_NAME}[ \t])({IMAGE_NAME})[,;](.*)", re.IGNORECASE)
_MAX_SPACES_IN_PATH, _MAX_HEADINGS = 32, 6
_QUOTED_CELLS = re.compile(r'"[^"\\]*"( ?[,;] ?"[^"\\]*")+')
_QUOTED_CELL = re.compile(r'"([^"]*(?:""[^"]*)*)"')
_JSON_TEXT = r'"(?:[^"\\\x00-\x1f]|\\[\\/"]|\\u[0-9a-fA-F]{4})+"'
_SEVERAL_FILES = re.compile(rf"\[ *({_JSON_TEXT})(?: *, *{_JSON_TEXT})* *\]")


def unquoted(cell: str, by_spreadsheet: bool) -> str:
    """Remove a cell's quotes if something shows that a spreadsheet added them."""
    quoted = _QUOTED_CELL.fullmatch(cell.strip())
    return (
        quoted[1].replace('""', '"') if quoted and (by_spreadsheet or '""' in quoted[1]) else cell
    )


def word_in(cell: str) -> str:
    """ICDAR's `"text"`, with `\\"` for a quote, also inside a spreadsheet's own quotes."""
    text = cell if cell.startswith(" ") else unquoted(cell, by_spreadsheet=True)
    quoted = re.fullmatch(r'\s+"(.*)"\s*' if text != cell else r'\s*"(.*)"', text)
    return re.sub(r'\\(["\\])', r"\1", quoted[1] if quoted else text)


def is_one_cell(entry: re.Match[str]) -> bool:
    """Whether just a label follows the path in a `WORD_ENTRY`, and no further columns."""
    gap = entry.string[entry.end(1)]
    cell = entry[2].strip().rstrip(gap)
    return gap not in cell or cell[0] == cell[-1] == '"' and not _QUOTED_CELLS.fullmatch(cell)


def find_listed(list_file: Path, root: Path, name: str) -> Path | None:
    return locate(root, name) or find_beside(list_file, name)


def find_beside(list_file: Path, name: str) -> Path | None:
    """Find an image next to PPOCRLabel's `Label.txt`, whatever their folder was once called."""
    if list_file.name != "Label.txt":
        return None
    folder, _, base = tidy(name).partition("/")
    return locate(list_file.parent, base) if folder and base and "/" not in base else None


class LabelList:
    """One list file, whose paths start at `root`."""

    def __init__(self, lines: Lines, root: Path, delimiter: str = "\t") -> None:
        self.lines = lines
        self.root = root
        self.delimiter = delimiter
        self.headings, self._warned = self._count_headings(), False

    def _count_headings(self) -> int:
        """The title and column names that spreadsheets put above the first image."""
        top = [line[:2048] for _, line in islice(self.lines, _MAX_HEADINGS + 1)]
        count = next((at for at, line in enumerate(top) if names_an_image(line)), 0)
        if not count or any(self.find(line.split(self.delimiter)[0]) for line in top[:count]):
            return 0
        log.warning(f"{self.lines.path}: taken for headings, and passed over: {top[:count]!r:.200}")
        return count

    def __len__(self) -> int:
        return len(self.lines) - self.headings

    def find(self, name: str) -> Path | None:
        return find_listed(self.lines.path, self.root, name)

    def entry(self, index: int) -> tuple[int, str, str]:
        """The line number, the path as written and the label."""
        number, line = self.lines[index + self.headings]
        name, label = self._split(line.lstrip(), number)
        if several := _SEVERAL_FILES.fullmatch(name):
            name = json.loads(several[1])
            self._warn_of_several()
        label = label.rstrip("\t")  # spreadsheets pad rows with empty cells
        if (bare := unquoted(label, name.startswith('"'))) != label:
            return number, name, bare
        if "\t" in label:
            raise UserError(
                f"{self.lines.path}:{number}: this line has more than two columns. "
                "Keep only the path and the label."
            )
        return number, name, label

    def _warn_of_several(self) -> None:
        if not self._warned:
            self._warned = True
            log.warning(
                f"{self.lines.path}: where a line lists several files, only the first is used. "
                "To train on them all, give each a line of its own."
            )

    def _split(self, line: str, number: int) -> tuple[str, str]:
        if self.delimiter != " ":
            name, found, label = line.partition(self.delimiter)
            if found and (label or " " not in name or self.find(name)):
                return name, label
        elif line.rstrip().count(" ") == 1:
            name, label = line.split(" ", 1)
            return name, label.rstrip()
        gaps = list(islice(re.finditer(r"[ \t]+", line), _MAX_SPACES_IN_PATH))
        settled = [gap for gap in gaps if self.find(line[: gap.start()])]
        if len(settled) == 1:
            return line[: settled[0].start()], line[settled[0].end() :]
        between = "a tab" if self.delimiter in "\t " else repr(self.delimiter)
        if settled:
            reason = "more than one of its beginnings names a file"
        elif self.find(line):
            reason = "it has no label"
        else:
            tried = line[: gaps[0].start()] if gaps else line
            reason = f"no beginning of it names a file (tried {self.root / tidy(tried[:200])})"
        raise UserError(
            f"{self.lines.path}:{number}: cannot split this line into a path and a label: "
            f"{reason}. Put {between} between the two, or set the dataset's delimiter."
        )


class WordList(LabelList):
    """Lines of `word_1.png, "text"`, also as a spreadsheet saves them."""

    def entry(self, index: int) -> tuple[int, str, str]:
        number, line = self.lines[index + self.headings]
        if (entry := WORD_ENTRY.match(line)) and is_one_cell(entry):
            gap = line[entry.end(1)]
            cell = entry[2].rstrip(gap + " \t")
            if re.fullmatch(r' *".*"', cell) or not (gap in cell or cell.lstrip().startswith('"')):
                return number, entry[1], word_in(cell)
        raise UserError(
            f'{self.lines.path}:{number}: write this line as `image.png, "label"`, or remove it.'
        )
