"""Time `taskkit check -c rec_crnn.yml` on JPEG word crops, beside another install's.

    python tools/benchmark_check.py FOLDER [--release OTHER/.venv/bin/taskkit] [--count 100000]

FOLDER is filled with generated words if it does not exist. It has one list, so that a tenth is held
out, which is the slower case. The commands take turns, and each one's least times are given.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

from taskkit_plugins.vision.synth.text import SyntheticText


def generate(folder: Path, count: int) -> None:
    words, lines = SyntheticText(count=count, max_words=1), []
    (folder / "images").mkdir(parents=True)
    for index in range(count):
        sample, name = words[index], f"images/{index:06d}.jpg"
        (folder / name).write_bytes(cv2.imencode(".jpg", sample["image"])[1].tobytes())
        lines.append(f"{name}\t{sample['label']}\n")
    (folder / "train.txt").write_text("".join(lines), encoding="utf-8")


def measure(command: Path, data: Path) -> tuple[float, float]:
    """The seconds on the clock, and those of the CPU with the workers'."""
    before = os.times()
    with tempfile.TemporaryDirectory() as folder:
        words = [command, "check", "-c", "rec_crnn.yml", "--data", data]
        done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}\n{command} failed.")
    _, _, user, system, clock = np.subtract(os.times(), before)
    return clock, user + system


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--release", type=Path, metavar="COMMAND")
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=2, help="0 only generates the crops")
    args = parser.parse_args()
    if not args.folder.exists():
        generate(args.folder, args.count)
    if not args.rounds:
        return
    commands = {"release": args.release.absolute()} if args.release else {}
    commands["now"] = Path(sys.executable).with_name("taskkit")
    rounds = [
        [measure(command, args.folder.resolve()) for command in commands.values()]
        for _ in range(args.rounds)
    ]
    least = np.min(rounds, axis=0)
    for name, times in zip(commands, least, strict=True):
        clock, cpu = times / least[0]
        print(f"{name:8} {times[0]:6.1f} s ({clock:.2f} x) {times[1]:7.1f} s of CPU ({cpu:.2f} x)")


if __name__ == "__main__":
    main()
