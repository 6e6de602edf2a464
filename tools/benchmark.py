"""Measure training speed and peak memory on the CPU, with each contender in its own process.

    python tools/benchmark.py [CASE ...] [--funsd DIR --paddleocr DIR] [--torch PYTHON]

Cases (all of them by default):
  db, crnn            PaddleOCR's stock configs on FUNSD through taskkit.train, with data loading
  mobilenet, resnet   a backbone's forward pass, backward pass and Adam update on random input
  data                DB's sample preparation, post-processing and metric (benchmark_det.py)

Contenders:
  baseline   TASKKIT_FAST_CPU=0: Paddle's layers and Paddle's settings
  settings   Paddle's layers with taskkit's threads, BLAS dispatch and allocator
  layers     those settings and the tuned layers, which is the default
  pytorch    the same backbone with the same threads and allocator, in its faster memory format
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from taskkit import runtime

TOOLS = Path(__file__).resolve().parent
CASES = {
    "db": "det_mv3_db.yml on FUNSD, batch 4",
    "crnn": "rec_icdar15_train.yml on FUNSD, batch 64",
    "mobilenet": "MobileNetV3 step on 64x3x32x100",
    "resnet": "ResNet18 step on 16x3x128x128",
    "data": "DB's data and metric",
}
BACKBONES = ("mobilenet", "resnet")
CONTENDERS = ("baseline", "settings", "layers", "pytorch")


def measure(case: str, contender: str, args: argparse.Namespace) -> dict[str, Any]:
    variables = {"TASKKIT_FAST_CPU": "0" if contender == "baseline" else "1"}
    if contender == "pytorch":
        command = [args.torch, TOOLS / "benchmark_torch.py", case, args.seconds, runtime.threads()]
        variables |= {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}
    else:
        script = TOOLS / "benchmark_paddle.py"
        command = [sys.executable, script, case, args.seconds, contender, args.funsd]
    done = subprocess.run(
        [str(word) for word in command],
        env=args.environment | variables,
        cwd=None if case in BACKBONES else args.paddleocr,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{done.stderr}\n{case} failed for {contender}.")
    return json.loads(done.stdout.splitlines()[-1])


def compare(case: str, args: argparse.Namespace) -> None:
    print(f"{'':<10}{'images/s':>10}{'x baseline':>12}{'x settings':>12}", end="")
    print(f"{'peak MB':>9}{'x baseline':>12}{'steps':>7}{'first step':>12}")
    results: dict[str, dict[str, Any]] = {}

    def ratio(key: str, contender: str, other: str) -> str:
        return f"{results[contender][key] / results[other][key]:.2f}" if other in results else "-"

    for name in CONTENDERS:
        if name not in args.only or (name == "pytorch" and not (args.torch and case in BACKBONES)):
            continue
        result = results[name] = measure(case, name, args)
        print(
            f"{name:<10}{result['ips']:>10.2f}{ratio('ips', name, 'baseline'):>12}"
            f"{ratio('ips', name, 'settings'):>12}{result['mb']:>9.0f}"
            f"{ratio('mb', name, 'baseline'):>12}{result['steps']:>7}{result['first']:>10.1f} s",
            flush=True,
        )
    if len({result.get("parameters") for result in results.values()}) > 1:
        sys.exit("The contenders' networks differ in size, so these figures do not compare.")
    if {"layers", "pytorch"} <= results.keys():
        print(f"layers: {ratio('ips', 'layers', 'pytorch')} x PyTorch's speed")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    folder = {"metavar": "DIR", "type": lambda text: Path(text).resolve()}
    parser.add_argument("cases", nargs="*", metavar="CASE")
    parser.add_argument("--funsd", **folder, help="FUNSD, as train.txt and its images")
    parser.add_argument("--paddleocr", **folder, help="holds the stock configs/ and ppocr/utils/")
    parser.add_argument("--torch", metavar="PYTHON", help="an interpreter that has PyTorch")
    parser.add_argument("--peer", metavar="PYTHON", help="one that has paddleocr==2.10.0")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    parser.add_argument("--seconds", type=float, default=10, help="to time each contender for")
    args = parser.parse_args()
    args.environment = dict(os.environ)  # before this process's own settings are added to it
    cases = args.cases or list(CASES)
    for case in cases:
        if case not in CASES:
            parser.error(f"no case is called {case}; choose from {', '.join(CASES)}")
        if case not in BACKBONES and not (args.funsd and args.paddleocr):
            parser.error(f"{case} needs --funsd and --paddleocr")
    print(runtime.describe())
    for case in cases:
        print(f"\n{CASES[case]}", flush=True)
        if case != "data":
            compare(case, args)
            continue
        config = next((args.paddleocr / "configs").rglob("det_mv3_db.yml"))
        command = [sys.executable, TOOLS / "benchmark_det.py", args.funsd, config]
        command += ["--peer", args.peer] if args.peer else []
        subprocess.run(command, env=args.environment, check=True)


if __name__ == "__main__":
    main()
