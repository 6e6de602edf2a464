"""Compare `taskkit ocr` with PaddleOCR and RapidOCR, on two exports of `--format paddleocr`.

    python tools/check_paddleocr_export.py DET REC PAGE... --paddleocr PYTHON --rapidocr PYTHON

Each toolkit runs in an environment of its own, with the settings that the exports printed, and may
open no connection. A word counts if the toolkit reads it alike, in a box that overlaps taskkit's.
The exit code is 1 if either share is under `--least`.
"""

import argparse
import ast
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from shapely import MultiPoint

_OFFLINE = """
import json, sys

def refuse(event, args):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        raise PermissionError(f"no connection is allowed: {args}")

sys.addaudithook(refuse)
"""
_READERS = {
    "paddleocr": """(**det | rec)
def read(page):
    [found] = ocr.predict(page)
    return zip(found["rec_polys"], found["rec_texts"])
""",
    "rapidocr": """(params=det | rec)
def read(page):
    found = ocr(page)
    return zip(found.boxes, found.txts) if found.txts else []
""",
}
"""The arguments that the printed lines give for two exports, and how to read a page."""
_MAIN = """
pages = [[(box.tolist(), text) for box, text in read(page)] for page in sys.argv[2:]]
with open(sys.argv[1], "w") as file:
    json.dump(pages, file)
"""
_QUIET = ["PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK", "HF_HUB_OFFLINE", "ORT_DISABLE_TELEMETRY"]
Boxes = list[tuple[list[list[float]], str]]


def printed_lines(folder: Path, toolkit: str) -> tuple[str, str]:
    """Take a toolkit's lines from an export, up to the call that loads it; and what that calls."""
    lines = ast.parse((folder / "usage.txt").read_text("utf-8")).body
    start = next(at for at, line in enumerate(lines) if getattr(line, "module", "") == toolkit)
    texts = [f"{ast.unparse(line)}\n" for line in lines[start:]]
    end = next(at for at, text in enumerate(texts) if text.startswith("ocr = "))
    return "".join(texts[:end]), texts[end].partition("(")[0]


def read_with(toolkit: str, python: str, folders: list[Path], pages: list[str]) -> list[Boxes]:
    (det, call), (rec, _) = (printed_lines(folder, toolkit) for folder in folders)
    with TemporaryDirectory() as scratch:
        result = Path(scratch, "result.json")
        env = os.environ | dict.fromkeys(_QUIET, "1") | {"PADDLE_PDX_CACHE_HOME": scratch}
        program = _OFFLINE + det + rec + call + _READERS[toolkit] + _MAIN
        subprocess.run([python, "-c", program, result, *pages], env=env, check=True)
        return json.loads(result.read_text())


def read_with_taskkit(folders: list[Path], pages: list[str]) -> list[Boxes]:
    models = ["--det", folders[0], "--rec", folders[1]]
    command = [sys.executable, "-m", "taskkit", "ocr", *pages, *models, "--json"]
    entries = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return [[(word["box"], word["text"]) for word in entry["words"]] for entry in entries]


def tally(ours: Boxes, theirs: Boxes) -> Counter[str]:
    """Count one page's words, and those that differ by the kind of their box."""
    counts: Counter[str] = Counter()
    left = [(MultiPoint(box).convex_hull, text) for box, text in theirs]
    for box, text in ours:
        shape, words = MultiPoint(box).convex_hull, Counter(text.split())
        shares = [
            shape.intersection(other).area / shape.union(other).area
            if shape.intersects(other)
            else 0
            for other, _ in left
        ]
        found = left.pop(int(np.argmax(shares)))[1] if max(shares, default=0) > 0.5 else None
        counts["words"] += words.total()
        counts["alike"] += (words & Counter((found or "").split())).total()
        counts[_kind(box, found)] += (words - Counter((found or "").split())).total()
    counts["only theirs"] += sum(len(text.split()) for _, text in left)
    return counts


def _kind(box: list[list[float]], found: str | None) -> str:
    across, down = np.subtract(box[1], box[0]), np.subtract(box[3], box[0])
    if np.hypot(*down) >= 1.5 * np.hypot(*across):
        return "in tall boxes"
    if found is None:
        return "not found"
    return "in slanted boxes" if across[1] or down[0] else "in upright boxes"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("det", type=Path)
    parser.add_argument("rec", type=Path)
    parser.add_argument("pages", nargs="+", help="image files")
    for toolkit in _READERS:
        parser.add_argument(f"--{toolkit}", metavar="PYTHON", required=True, help="that has it")
    parser.add_argument("--least", type=float, default=0.98, help="share of words (%(default)s)")
    args = parser.parse_args()
    folders, shares = [args.det, args.rec], []
    for folder in folders:
        usage = folder / "usage.txt"
        if not usage.is_file() or repr(str(folder.resolve())) not in usage.read_text("utf-8"):
            parser.error(f"{folder} has moved, or is no export of --format paddleocr")
    ours = read_with_taskkit(folders, args.pages)
    for toolkit in _READERS:
        theirs = read_with(toolkit, getattr(args, toolkit), folders, args.pages)
        counts = sum((tally(*page) for page in zip(ours, theirs, strict=True)), Counter())
        words, alike, extra = (counts.pop(key, 0) for key in ("words", "alike", "only theirs"))
        shares.append(alike / max(words, 1))
        others = ", ".join(f"{count} {kind}" for kind, count in counts.most_common()) or "none"
        print(f"{toolkit}: {alike} of {words} words alike ({shares[-1]:.2%}). Others: {others}.")
        print(f"  It also read {extra} where taskkit read none.")
    return int(min(shares) < args.least)


if __name__ == "__main__":
    sys.exit(main())
