"""Reading a CSV, TSV or JSON Lines file as rows with named columns."""

import csv
import io
import json
from collections import Counter
from itertools import compress
from pathlib import Path
from typing import Any

from taskkit import UserError
from taskkit_plugins.vision.discover.paths import is_image

Row = dict[str, Any]
_MAX_TITLES = 7
_JSON = json.JSONDecoder(parse_constant=lambda _: None)  # Python writes a missing value as NaN


def read_rows(path: Path, text: str) -> list[Row]:
    """The rows below any titles. Without a heading, the columns are named 1, 2 and so on."""
    if path.suffix.lower() == ".jsonl":
        return [dict(_JSON.decode(line)) for line in text.split("\n") if line.strip()]
    top = text[: 1 << 14].splitlines()[: 4 * _MAX_TITLES]
    gap = max("\t;,", key=lambda gap: sum(gap in line for line in top))
    reader = csv.reader(io.StringIO(text, ""), delimiter=gap, skipinitialspace=True)
    try:
        numbered = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}") from None
    numbered = [(number, cells) for number, cells in numbered if any(cells)]
    filled = [sum(map(bool, cells)) for _, cells in numbered[: 4 * _MAX_TITLES]]
    if not filled:
        return []
    if (usual := Counter(filled[1:] or filled).most_common(1)[0][0]) < 2:
        labelled = sum(sum(map(bool, cells)) > 1 for _, cells in numbered[1:])
        if not labelled or 2 * sum(len(cells) > 1 for _, cells in numbered) <= len(numbered):
            return []
    # A title fills one cell. A heading may leave only that of an index column empty.
    named = [any(map(is_image, cells)) for _, cells in numbered[: len(filled)]]
    unlabelled = (named[at] and len(numbered[at][1]) > 1 for at in range(len(filled)))
    full = (count >= max(2, usual - 1) for count in filled)
    if (first := next(compress(range(len(filled)), map(max, full, unlabelled)), None)) is None:
        return []
    if any(named[first + 1 :]) and not named[first]:  # the fullest row above the first image
        first = max(range(first, named.index(True, first)), key=filled.__getitem__)
    heading = numbered[first][1]
    if named[first]:
        heading, first = [str(at + 1) for at in range(len(heading))], first - 1
    if twice := [name for name, count in Counter(filter(None, heading)).items() if count > 1]:
        raise UserError(f"{path}: two columns are named {twice[0]!r}; rename one.")
    for number, cells in numbered[first + 1 :]:
        if any(cells[len(heading) :]):
            raise UserError(
                f"{path}:{number}: this row has more cells than the first. "
                f"Put quotes around a cell that holds {gap!r}."
            )
    return [dict(zip(heading, cells, strict=False)) for _, cells in numbered[first + 1 :]]
