"""Measure training speed and peak memory on the CPU, with each contender in its own process.

    python tools/benchmark.py [CASE ...] [--torch PYTHON] [--funsd DIR --paddleocr DIR]

Cases (by default, all that the arguments allow):
  mobilenet, resnet, dbnet, vit
             a network's forward pass, backward pass and Adam update on random input, against
             PyTorch's eager mode in the fastest of its memory formats, allocators and thread counts
  db, crnn   PaddleOCR's stock configs on FUNSD through taskkit.train, with data loading, against
             TASKKIT_FAST_CPU=0
  data       DB's sample preparation, post-processing and metric (benchmark_det.py)

Modes, for the networks:
  float32    whatever instructions the processor has
  avx2       float32, with both sides limited to AVX2
  bfloat16   Global.use_amp's products, against PyTorch's autocast
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmark_clock import SHAPES

from taskkit import runtime

TOOLS = Path(__file__).resolve().parent
STOCK = {
    "db": "det_mv3_db.yml on FUNSD, batch 4",
    "crnn": "rec_icdar15_train.yml on FUNSD, batch 64",
}
CASES = [*SHAPES, *STOCK, "data"]
LIMITS = ("ONEDNN_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS")
MODES = {
    "float32": {},
    "avx2": dict.fromkeys(LIMITS, "AVX2") | {"ATEN_CPU_CAPABILITY": "avx2"},
    "bfloat16": {},
}
KEPT = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}
ALLOCATORS = {  # glibc's: with a heap that keeps its pages, with huge ones too, and as it comes
    "kept": KEPT,
    "huge": KEPT | {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"},
    "default": {},
}
Result = dict[str, Any]


def measure(
    args: argparse.Namespace, command: list[Any], variables: dict[str, str], cwd: Any = None
) -> Result:
    words = [str(word) for word in command]
    environment = args.environment | variables
    done = subprocess.run(words, env=environment, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stderr}\nThis failed: {' '.join(words)}")
    return json.loads(done.stdout.splitlines()[-1])


def ours(args: argparse.Namespace, case: str, mode: str, **variables: str) -> Result:
    """Run again if kernels had to be compiled, as the compiler adds to the peak memory."""
    command = [sys.executable, TOOLS / "benchmark_paddle.py", case, args.seconds, mode, args.funsd]
    run = args, command, MODES[mode] | variables, args.paddleocr if case in STOCK else None
    result = measure(*run)
    return measure(*run) if result["compiled"] else result


def show(name: str, result: Result, more: str = "") -> Result:
    figures = f"{result['ips']:>9.2f} images/s{result['mb']:>6.0f} MB{result['steps']:>4.0f} steps"
    print(f"  {name:<64}{figures}{more}", flush=True)
    return result


def fastest_pytorch(
    args: argparse.Namespace, case: str, mode: str, chosen: dict[str, Any]
) -> Callable[[], Result]:
    """Find its fastest settings by changing one at a time, and leave them in `chosen`.

    A case's later modes start from the first one's choices, and try only the other memory format.
    """
    allocators = {name: ALLOCATORS[name] for name in args.allocators}
    allocators |= {path.name: {"LD_PRELOAD": str(path)} for path in args.preload}
    layouts = ["channels_last", "contiguous_format"][: 1 if case == "vit" else 2]
    choices: dict[str, list[Any]] = {"layout": layouts}
    if not chosen:
        threads = sorted({runtime.threads(), max(1, runtime.threads() // 2), runtime.cores()})
        choices |= {"allocator": list(allocators), "threads": [1] if args.cpu_time else threads}
        chosen |= {"layout": layouts[0], "allocator": args.allocators[0]}
        chosen["threads"] = runtime.threads()

    def attempt(layout: str, allocator: str, threads: int) -> Result:
        command = [args.torch, TOOLS / "benchmark_torch.py", case, args.seconds, mode, layout]
        variables = MODES[mode] | allocators[allocator] | {"OMP_NUM_THREADS": str(threads)}
        name = f"PyTorch: {layout}, {allocator} allocator, threads {threads}"
        return show(name, measure(args, command, variables))

    others = [(key, value) for key in choices for value in choices[key] if value != chosen[key]]
    best = attempt(**chosen)["ips"] if others else 0
    for key, value in others:
        if (speed := attempt(**chosen | {key: value})["ips"]) > best:
            best, chosen[key] = speed, value
    return partial(attempt, **chosen)


def median(results: list[Result]) -> Result:
    return {key: statistics.median(result[key] for result in results) for key in results[0]}


def compare_steps(args: argparse.Namespace, case: str) -> None:
    chosen: dict[str, Any] = {}
    for mode in args.modes:
        print(f"\n{case}, {'x'.join(map(str, SHAPES[case]))}, {mode}", flush=True)
        other = fastest_pytorch(args, case, mode, chosen) if args.torch else None
        # The fastest of several noisy timings flatters it, so both are timed afresh, in turns.
        print("  in turns:")
        own, theirs = [], []
        for _ in range(args.rounds):
            own.append(show("taskkit", ours(args, case, mode)))
            theirs += [other()] if other else []
        result = median(own)
        if mode == "bfloat16" and not result["bfloat16"]:
            print("  not measured: this processor has no bfloat16 instructions")
            continue
        done, peak = result["ips"] * result["flop"] / 1e9, result["peak"] / 1e9
        show("median of taskkit", result, f", {done:.0f} of {peak:.0f} GFLOP/s ({done / peak:.0%})")
        if theirs:
            peer = show("median of PyTorch", median(theirs))
            if peer["parameters"] != result["parameters"]:
                sys.exit("The two networks differ in size, so these figures do not compare.")
            speed, memory = (result[key] / peer[key] for key in ("ips", "mb"))
            print(f"  {speed:.2f} x PyTorch's best speed, in {memory:.2f} x its memory")


def compare_training(args: argparse.Namespace, case: str) -> None:
    print(f"\n{STOCK[case]}", flush=True)
    plain = show("TASKKIT_FAST_CPU=0", ours(args, case, "float32", TASKKIT_FAST_CPU="0"))
    tuned = ours(args, case, "float32")
    show("taskkit", tuned, f", {tuned['ips'] / plain['ips']:.1f} x the speed")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    path = {"type": lambda text: Path(text).resolve()}
    parser.add_argument("cases", nargs="*", metavar="CASE")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    parser.add_argument("--torch", metavar="PYTHON", help="an interpreter that has PyTorch")
    parser.add_argument(
        "--preload", nargs="+", default=[], **path, metavar="LIBRARY",
        help="more allocators for PyTorch to try, such as tcmalloc",
    )  # fmt: skip
    parser.add_argument("--funsd", **path, metavar="DIR", help="train.txt and its images")
    parser.add_argument("--paddleocr", **path, metavar="DIR", help="has configs/ and ppocr/utils/")
    parser.add_argument("--peer", metavar="PYTHON", help="an interpreter with paddleocr==2.10.0")
    parser.add_argument("--seconds", type=float, default=10, help="to time each contender for")
    parser.add_argument("--rounds", type=int, default=3, help="of timing the two in turns")
    parser.add_argument("--allocators", nargs="+", choices=ALLOCATORS, default=list(ALLOCATORS))
    parser.add_argument(
        "--cpu-time", action="store_true", help="one thread and its CPU time, for a busy machine"
    )
    args = parser.parse_args()
    if args.cpu_time:
        os.environ.update(OMP_NUM_THREADS="1", BENCHMARK_CPU_TIME="1")
    args.environment = dict(os.environ)  # before this process's own settings are added to it
    possible = CASES if args.funsd and args.paddleocr else list(SHAPES)
    for case in args.cases:
        if case not in CASES:
            parser.error(f"no case is called {case}; choose from {', '.join(CASES)}")
        if case not in possible:
            parser.error(f"{case} needs --funsd and --paddleocr")
    print(runtime.describe())
    for case in args.cases or possible:
        if case in SHAPES:
            compare_steps(args, case)
        elif case in STOCK:
            compare_training(args, case)
        else:
            print("\nDB's data and metric", flush=True)
            config = next((args.paddleocr / "configs").rglob("det_mv3_db.yml"))
            command = [sys.executable, TOOLS / "benchmark_det.py", args.funsd, config]
            command += ["--peer", args.peer] if args.peer else []
            subprocess.run(command, env=args.environment, check=True)


if __name__ == "__main__":
    main()
