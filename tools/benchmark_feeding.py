"""Measure how data reaches the trainer, as in docs/scaling.md. Linux only.

    python tools/benchmark_feeding.py [batches] [million] [pages] [--keep DIR]

batches   what a batch of PaddleOCR's stock DB size costs the trainer, and what one worker feeds
million   the time to the first step, and the memory, with 100,000 and 1,000,000 samples in shards
pages     the speed of training on pages of 35 megapixels, and on the same pages at 1.2
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import cv2
import psutil
from fault_scenes import write_shard

STOCK_DB = {
    "Train.loader.batch_size_per_card": 16,
    "Train.dataset.transforms.RandomWindow.size": [640, 640],
}


def write_pages(folder: Path, count: int, height: int) -> None:
    from taskkit_plugins.vision.synth.pages import SyntheticPages

    folder.mkdir()
    pages, zoom, lines = SyntheticPages(count=count, size=1280), height / 1280, []
    for number in range(count):
        page = pages[number]
        size = round(914 * zoom), height
        cv2.imwrite(str(folder / f"{number}.jpg"), cv2.resize(page["image"][:, :914], size))
        regions = [
            region | {"points": [[round(x * zoom), round(y * zoom)] for x, y in region["points"]]}
            for region in page["label"]
            if max(x for x, _ in region["points"]) < 914
        ]
        lines.append(f"{number}.jpg\t{json.dumps(regions)}\n")
    (folder / "train.txt").write_text("".join(lines))


def small_pages(home: Path) -> Path:
    if not (folder := home / "small").exists():
        write_pages(folder, 16, 1280)
    return folder


def batches(home: Path) -> None:
    from taskkit import runtime

    runtime.prepare()
    from taskkit.config.layers import read_config
    from taskkit.config.resolve import resolve
    from taskkit.data.workers import Workers
    from taskkit.training.assembly import plan_run
    from taskkit.training.feeding import fed

    cases = {
        "det_db.yml, 16 x 640 x 640": ("det_db.yml", small_pages(home), STOCK_DB, 20),
        "det_db.yml": ("det_db.yml", small_pages(home), {}, 200),
        "rec_crnn.yml": ("rec_crnn.yml", small_pages(home), {}, 200),
    }
    for name, (config, data, overrides, steps) in cases.items():
        overrides = overrides | {"Eval": None, "Global.max_steps": steps + 8}
        made, _ = plan_run(resolve(read_config(config)[0], data, overrides).with_derived())
        with Workers({"train": made}, 1) as workers:
            samples = size = 0
            for step, (parts, _) in enumerate(fed(workers.map("train", made.requests(0))), 1):
                if step == 8:  # the worker has started, and each page is decoded
                    wall, cpu = time.perf_counter(), time.process_time()
                elif step > 8:
                    samples += sum(len(part.batch["meta"]) for part in parts)
                size = sum(getattr(value, "nbytes", 0) for value in parts[0].batch.values())
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        cost = f"{size / 1e6:.0f} MB cost the trainer {1000 * cpu / steps:.1f} ms of CPU"
        print(f"{name}: {cost}; one worker feeds {samples / wall:.0f} samples/s", flush=True)


def train(*arguments: object) -> tuple[float, float, list[dict]]:
    """Return the seconds to the first step, the peak MB of all processes, and the log records."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "taskkit", "train", *map(str, arguments)]
        command += ["Global.print_batch_step=1", f"Global.save_model_dir={folder}/run"]
        started, first, peak, records = time.monotonic(), 0.0, 0, Path(folder, "run/metrics.jsonl")
        with Path(folder, "log").open("w") as log:
            process = psutil.Popen(command, stderr=log)
        while process.poll() is None:
            if not first and records.exists() and records.stat().st_size:
                first = time.monotonic() - started
            try:
                family = [process, *process.children()]
                peak = max(peak, sum(each.memory_full_info().pss for each in family))
            except psutil.Error:
                continue
            time.sleep(0.2)
        if process.returncode:
            sys.exit(Path(folder, "log").read_text())
        return first, peak / 2**20, list(map(json.loads, records.read_text().splitlines()))


def million(home: Path) -> None:
    for shards in 10, 100:
        folder = home / f"shards{shards}"
        for number in () if folder.exists() else range(shards):
            write_shard(
                folder / f"train-{number}.tar", range(number * 10**4, (number + 1) * 10**4), 100
            )
        options = "Global.max_steps=10", "Train.loader.num_workers=1", "Eval.dataset.limit=100"
        options += "Global.image_size=32", "Architecture.Backbone.pretrained=null"
        times = [train("-c", "cls_resnet.yml", "--data", folder, "-o", *options) for _ in range(2)]
        (unindexed, _, _), (first, peak, _) = times
        print(
            f"{shards * 10**4:,} samples: the first step after {first:.1f} s ({unindexed:.0f} s "
            f"the first time), and a peak of {peak:.0f} MB",
            flush=True,
        )


def pages(home: Path) -> None:
    if not (large := home / "large").exists():
        write_pages(large, 16, 7000)
    for folder in small_pages(home), large:
        options = "Global.max_steps=80", "Eval=null", "Train.loader.num_workers=0"
        records = train("-c", "det_db.yml", "--data", folder, "-o", *options)[2]
        costs = [record["batch_cost"] for record in records]
        speed, first = 8 / statistics.mean(costs[10:]), sum(costs[:2])
        print(f"{folder.name} pages: {speed:.1f} samples/s, after a first pass of {first:.1f} s")


CASES = {"batches": batches, "million": million, "pages": pages}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", default=list(CASES))
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the data and cache here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (home := (arguments.keep or Path(scratch)).resolve()).mkdir(exist_ok=True)
        os.environ["XDG_CACHE_HOME"] = str(home / "cache")
        for case in arguments.cases:
            CASES[case](home)


if __name__ == "__main__":
    main()
