"""Reproduce the scores in the docs: train each row's config, then score it.

    python tools/recipes.py --data DIR [NAME ...]

DIR holds the folders funsd, clothing, camvid, bccd and nuclei. Without it, only the rows on
generated data run. NAME picks rows by config, as in `det_funsd`. Runs go to `output/`.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

# The config, its data folder, and the score to show.
ROWS = [
    ("det_db.yml", None, "hmean"),
    ("det_east.yml", None, "hmean"),
    ("rec_crnn.yml", None, "acc"),
    ("rec_srn.yml", None, "acc"),
    ("cls_resnet.yml", None, "acc"),
    ("seg_unet.yml", None, "miou"),
    ("seg_deeplab.yml", None, "miou"),
    ("objdet_yolov3.yml", None, "map50"),
    ("recipes/det_funsd.yml", "funsd", "hmean"),
    ("recipes/det_east_funsd.yml", "funsd", "hmean"),
    ("recipes/rec_funsd.yml", "funsd", "acc"),
    ("det_ppocr.yml", "funsd", "hmean"),
    ("rec_ppocr.yml", "funsd", "acc"),
    ("recipes/cls_clothing.yml", "clothing", "acc"),
    ("cls_vit.yml", "clothing", "acc"),
    ("seg_vit.yml", "camvid", "miou"),
    ("recipes/seg_camvid.yml", "camvid", "miou"),
    ("recipes/objdet_bccd.yml", "bccd", "map50"),
    ("objdet_anchorfree.yml", "bccd", "map"),
    ("recipes/instances_nuclei.yml", "nuclei", "mask_map50"),
]


def taskkit(*arguments: str) -> str:
    command = [sys.executable, "-m", "taskkit", *arguments]
    environment = {"OMP_NUM_THREADS": "1"} | dict(os.environ)
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=environment)
    if result.returncode:
        sys.exit(result.returncode)
    return result.stdout


def cpu_minutes() -> float:
    times = os.times()
    return (times.children_user + times.children_system) / 60


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--data", type=Path, metavar="DIR")
    arguments = parser.parse_args()
    rows = [row for row in ROWS if arguments.data or not row[1]]
    names = [Path(config).stem for config, _, _ in rows]
    if unknown := set(arguments.names) - set(names):
        parser.error(f"{', '.join(unknown)}: not one of {', '.join(names)}; is --data missing?")

    print("| Command | Score | CPU minutes | Wall minutes |\n|---|---|---|---|")
    for name, (config, folder, indicator) in zip(names, rows, strict=True):
        if arguments.names and name not in arguments.names:
            continue
        cpu, wall = cpu_minutes(), time.monotonic()
        taskkit(
            "train", "-c", config, *(["--data", str(arguments.data / folder)] if folder else [])
        )
        cpu, wall = cpu_minutes() - cpu, (time.monotonic() - wall) / 60
        split = "test" if folder else "val"
        score = json.loads(taskkit("eval", "-c", config, "--split", split, "--json"))[indicator]
        command = f"taskkit train -c {config}" + (f" --data {folder}" if folder else "")
        print(f"| `{command}` | {indicator} {score:.3f} | {cpu:.1f} | {wall:.1f} |", flush=True)


if __name__ == "__main__":
    main()
