"""Measure page reading on labelled pages, in PaddleOCR's list format with a box for each word.

    python tools/benchmark_ocr.py speed LIST --rapidocr PYTHON
    python tools/benchmark_ocr.py awkward LIST [--det MODEL --rec MODEL]
    python tools/benchmark_ocr.py confidence LIST [--det MODEL --rec MODEL]

speed       pages per CPU second and word F1 on each engine, against RapidOCR
awkward     word F1 of the pages turned, and stacked in fours; and what finding the way up costs
confidence  the share of the misread boxes that lie in the least confident fifth

Word F1 compares the words of a page with its labels exactly, wherever they stand.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely

from taskkit_plugins.ocr import Reader
from taskkit_plugins.vision.scoring import normalise

Labels = list[dict[str, Any]]
CONTENDERS = {
    "RapidOCR, onnxruntime": ["rapidocr", "onnxruntime"],
    "RapidOCR, OpenVINO": ["rapidocr", "openvino"],
    "taskkit, onnxruntime": ["taskkit", "onnxruntime"],
    "taskkit, OpenVINO": ["taskkit", "openvino"],
}
TURN = 4  # pages that each contender reads before the next has its turn


def word_f1(labels: Sequence[Labels], texts: Sequence[str]) -> float:
    common = total = 0
    for regions, text in zip(labels, texts, strict=True):
        truth = Counter(" ".join(region["transcription"] for region in regions).split())
        read = Counter(text.split())
        common, total = common + (truth & read).total(), total + truth.total() + read.total()
    return 2 * common / total


def speed(files: list[str], labels: list[Labels], args: argparse.Namespace) -> None:
    """Each has a process and one thread. They take turns, and so share any drift of the machine."""
    script, pipes = Path(__file__).with_name("benchmark_ocr_contender.py"), subprocess.PIPE
    processes = {
        name: subprocess.Popen(
            [args.rapidocr if words[0] == "rapidocr" else sys.executable, script, *words],
            stdin=pipes, stdout=pipes, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"},
        )
        for name, words in CONTENDERS.items()
    }  # fmt: skip
    seconds, texts = Counter[str](), {name: list[str]() for name in processes}
    for start in range(0, len(files), TURN):
        for name, process in processes.items():
            print(json.dumps(files[start : start + TURN]), file=process.stdin, flush=True)
            answer = json.loads(process.stdout.readline())
            seconds[name] += answer["seconds"]
            texts[name] += answer["texts"]
    for name, process in processes.items():
        process.communicate()
        rate, ratio = len(files) / seconds[name], next(iter(seconds.values())) / seconds[name]
        score = word_f1(labels, texts[name])
        print(f"{name:24}{rate:.3f} pages per CPU second ({ratio:.2f} x), word F1 {score:.4f}")


def awkward(files: list[str], labels: list[Labels], args: argparse.Namespace) -> None:
    reader, images = Reader(args.det, args.rec), [cv2.imread(file) for file in files]
    reader.read(images[:TURN])  # the engine prepares itself for the usual sizes
    seconds, texts, wrong = Counter[int | None](), [], 0
    for start in range(0, len(images), TURN):
        for angle in [0, None][:: -1 if start // TURN % 2 else 1]:
            started = time.process_time()
            pages = reader.read(images[start : start + TURN], angle=angle)
            seconds[angle] += time.process_time() - started
            if angle is None:
                texts += [page.text for page in pages]
                wrong += sum(page.angle != 0 for page in pages)
    cost = seconds[None] / seconds[0] - 1
    print(f"upright  {word_f1(labels, texts):.4f}, {wrong} turned wrongly, {cost:+.1%} CPU time")
    for turns in (1, 2, 3):
        pages = reader.read([np.rot90(image, turns).copy() for image in images])
        wrong = sum(page.angle != 90 * turns for page in pages)
        score = word_f1(labels, [page.text for page in pages])
        print(f"{90 * turns:<9}{score:.4f}, {wrong} turned wrongly", flush=True)
    fours = [slice(start, start + 4) for start in range(0, len(images), 4)]
    joined = [sum(labels[four], []) for four in fours]
    score = word_f1(
        joined, [page.text for page in reader.read([_stacked(images[at]) for at in fours])]
    )
    apart = word_f1(joined, [" ".join(texts[four]) for four in fours])
    print(f"stacked  {score:.4f}, against {apart:.4f} for the same fours read page by page")


def _stacked(images: list[np.ndarray]) -> np.ndarray:
    width = max(image.shape[1] for image in images)
    margins = ([(0, 0), (0, width - image.shape[1]), (0, 0)] for image in images)
    return np.vstack(
        [np.pad(*pair, constant_values=255) for pair in zip(images, margins, strict=True)]
    )


def confidence(files: list[str], labels: list[Labels], args: argparse.Namespace) -> None:
    """A box's label is the labelled words whose centres it holds, from left to right."""
    boxes = []
    for page, regions in zip(Reader(args.det, args.rec).stream(files), labels, strict=True):
        regions = sorted(regions, key=lambda region: np.mean(region["points"], axis=0)[0])
        centres = np.array([np.mean(region["points"], axis=0) for region in regions])
        for box in page.regions:
            held = np.flatnonzero(shapely.contains_xy(shapely.Polygon(box.box), centres))
            label = " ".join(regions[at]["transcription"] for at in held)
            boxes.append((box.confidence, label, box.text))
    rules = {"letters or digits": normalise, "anything but spaces": lambda t: "".join(t.split())}
    labelled = [box for box in boxes if box[1]]
    for title, chosen in {"All boxes": boxes, "Boxes that hold a label": labelled}.items():
        print(f"{title}: {len(chosen)}")
        for rule, plain in rules.items():
            wrong = [
                plain(label) != plain(text) for _, label, text in sorted(chosen, key=lambda b: b[0])
            ]
            share = sum(wrong[: len(wrong) // 5]) / sum(wrong)
            print(f"  {sum(wrong)} differ in {rule}; the least confident fifth holds {share:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    cases = {case.__name__: case for case in (speed, awkward, confidence)}
    parser.add_argument("case", choices=cases)
    parser.add_argument("list", type=Path, help="a label list, beside which its paths start")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth page")
    parser.add_argument("--rapidocr", metavar="PYTHON", help="has rapidocr and both engines")
    parser.add_argument("--det", metavar="MODEL")
    parser.add_argument("--rec", metavar="MODEL")
    args = parser.parse_args()
    if args.case == "speed" and not args.rapidocr:
        parser.error("speed needs --rapidocr")
    rows = [line.split("\t") for line in args.list.read_text("utf-8").splitlines()[:: args.every]]
    labels = [[r for r in json.loads(text) if r["transcription"] != "###"] for _, text in rows]
    cases[args.case]([str(args.list.parent / name) for name, _ in rows], labels, args)


if __name__ == "__main__":
    main()
