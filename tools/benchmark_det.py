"""Time DB's sample preparation, post-processing and metric on one core.

    python tools/benchmark_det.py FUNSD_FOLDER det_mv3_db.yml [--peer PYTHON]

The folder holds train.txt; the config is PaddleOCR's stock one. PYTHON belongs to an environment
with the paddleocr==2.10.0 wheel, which is then timed on the same pages and probability maps.
"""

import argparse
import importlib.util
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

PAGES = 30


def milliseconds(work: Callable[[Any], object], items: Sequence[Any]) -> float:
    """CPU time per item, after a warm-up."""
    work(items[0])
    start = time.process_time()
    for item in items:
        work(item)
    return 1000 * (time.process_time() - start) / len(items)


def time_peer(data: Path, config: dict[str, Any], maps: list[np.ndarray]) -> dict[str, float]:
    wheel = importlib.util.find_spec("paddleocr")
    sys.path.insert(0, str(Path(wheel.origin).parent))
    from ppocr.data.imaug import create_operators, transform
    from ppocr.postprocess import build_post_process

    steps = create_operators(config["Train"]["dataset"]["transforms"], config["Global"])
    post = build_post_process(config["PostProcess"], config["Global"])

    def prepare(line: str) -> None:
        name, label = line.split("\t")
        assert transform({"image": (data / name).read_bytes(), "label": label}, steps) is not None

    np.random.seed(0)
    lines = (data / "train.txt").read_text("utf-8").splitlines()[:PAGES]
    return {
        "sample preparation": milliseconds(prepare, lines),
        "post-processing": milliseconds(
            lambda page: post({"maps": page[None, None]}, [[*page.shape, 1, 1]]), maps
        ),
    }


def time_ours(data: Path, config: dict[str, Any]) -> tuple[dict[str, float], list[np.ndarray]]:
    from taskkit import Context
    from taskkit.config.job import Job
    from taskkit_plugins.vision.formats import SimpleDataSet

    job = Job(config)
    pipeline = job.train.pipeline("train")
    post, metric = job.build("PostProcess"), job.build("Metric")
    dataset = SimpleDataSet(str(data), [str(data / "train.txt")])
    ctx = Context(np.random.default_rng(0))
    times = {
        "sample preparation": milliseconds(lambda i: pipeline.run(dataset[i], ctx), range(PAGES))
    }

    # Each page's blurred target stands in for a good network's output.
    pages = [dataset[index] for index in range(PAGES)]
    for step in pipeline.transforms:
        if type(step).__name__ in ("DecodeImage", "DetLabelEncode", "MakeShrinkMap"):
            pages = [step(page, ctx) for page in pages]
    maps = [cv2.GaussianBlur(page["shrink_map"], (3, 3), 0) for page in pages]

    def detect(page: np.ndarray) -> list[Any]:
        batch = {"shape": [[*page.shape, 1, 1]], "meta": [{}]}
        return post({"maps": page[None, None]}, batch)[0]["boxes"]

    times["post-processing"] = milliseconds(detect, maps)
    found = [np.array(detect(page)) for page in maps]
    for copies in (1, 10):
        shifts = [np.float32([2000 * copy, 0]) for copy in range(copies)]
        cases = [
            (
                [{"boxes": np.concatenate([boxes + shift for shift in shifts]).tolist()}],
                {
                    "polys": [np.concatenate([page["polys"] + shift for shift in shifts])],
                    "ignore_tags": [np.tile(page["ignore_tags"], copies)],
                },
            )
            for page, boxes in zip(pages, found, strict=True)
        ]
        regions = copies * sum(len(page["polys"]) for page in pages) // PAGES
        times[f"metric, {regions} regions"] = milliseconds(
            lambda case: metric.measure(*case), cases
        )
    return times, maps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("config", type=Path)
    parser.add_argument("--peer", metavar="PYTHON")
    parser.add_argument("--as-peer", metavar="MAPS", help=argparse.SUPPRESS)
    args = parser.parse_args()
    cv2.setNumThreads(1)
    config = yaml.safe_load(args.config.read_text("utf-8"))
    if args.as_peer:
        print(json.dumps(time_peer(args.data, config, list(np.load(args.as_peer).values()))))
        return
    ours, maps = time_ours(args.data, config)
    theirs = {}
    if args.peer:
        with tempfile.TemporaryDirectory() as folder:
            np.savez(f"{folder}/maps.npz", *maps)
            command = [
                args.peer,
                __file__,
                args.data,
                args.config,
                "--as-peer",
                f"{folder}/maps.npz",
            ]
            printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        theirs = json.loads(printed.splitlines()[-1])
    print(f"{'ms per page':<24}{'taskkit':>9}{'PaddleOCR':>11}{'ratio':>8}")
    for name, value in ours.items():
        peer = f"{theirs[name]:>11.1f}{theirs[name] / value:>7.1f}x" if name in theirs else ""
        print(f"{name:<24}{value:>9.1f}{peer}")


if __name__ == "__main__":
    main()
