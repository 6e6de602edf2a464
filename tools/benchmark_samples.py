"""Time sample preparation and training steps of two checkouts side by side.

    python tools/benchmark_samples.py --release DIR [CONFIG ...] [--data DIR] [-o KEY=VALUE ...]

DIR is a checkout of the release, such as `git worktree add DIR f29b73b` makes. Each config (by
default every bundled one) trains without workers, so that a step waits for its samples. Both
checkouts get the same seed and take turns. A step's time is its least over the rounds, and the
table gives the mean of those.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
WARM_UP = 5


def measure(checkout: Path, config: str, args: argparse.Namespace) -> np.ndarray:
    """For each step, the milliseconds spent on its samples and on all the rest."""
    with tempfile.TemporaryDirectory() as folder:
        keys = [f"Global.max_steps={WARM_UP + args.steps}", f"Global.save_model_dir={folder}/run"]
        keys += ["Global.print_batch_step=1", "Train.loader.num_workers=0", "Eval=null"]
        data = ["--data", args.data.resolve()] if args.data else []
        done = subprocess.run(
            [sys.executable, "-m", "taskkit", "train", "-c", config, *data, "-o", *keys, *args.opt],
            env=os.environ | {"PYTHONPATH": str(checkout.resolve())},
            cwd=folder,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            sys.exit(f"{done.stdout}{done.stderr}\n{config} failed in {checkout}.")
        records = map(json.loads, Path(folder, "run/metrics.jsonl").read_text().splitlines())
        timed = [record for record in records if "reader_cost" in record][WARM_UP:]
    return 1000 * np.array([(r["reader_cost"], r["batch_cost"] - r["reader_cost"]) for r in timed])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("configs", nargs="*", metavar="CONFIG")
    parser.add_argument("--release", type=Path, required=True, metavar="DIR")
    parser.add_argument("--data", type=Path, metavar="DIR")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("-o", "--opt", nargs="+", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    if not (args.release / "taskkit").is_dir():
        parser.error(f"{args.release} is no checkout of taskkit")
    print(f"{'ms a step':<24}  samples      now  ratio    the rest      now  ratio")
    for config in args.configs or sorted(path.name for path in ROOT.glob("configs/*.yml")):
        rounds = [
            [measure(checkout, config, args) for checkout in (args.release, ROOT)]
            for _ in range(args.rounds)
        ]
        samples, rest = np.min(rounds, axis=0).mean(axis=1).T
        cells = (f"{old:>9.2f}{new:>9.2f}{new / old:>7.2f}" for old, new in (samples, rest))
        print(f"{config:<24}{'   '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
