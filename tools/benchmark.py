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
import subprocess
import sys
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
    figures = f"{result['ips']:>9.2f} images/s{result['mb']:>6.0f} MB{result['steps']:>4} steps"
    print(f"  {name:<64}{figures}{more}", flush=True)
    return result


def pytorch(args: argparse.Namespace, case: str, mode: str, chosen: dict[str, Any]) -> Result:
    """Its fastest result, from changing one setting at a time. `chosen` is left at that one's.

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

    best = attempt(**chosen)
    for key, values in choices.items():
        for value in [value for value in values if value != chosen[key]]:
            result = attempt(**chosen | {key: value})
            if result["ips"] > best["ips"]:
                best, chosen[key] = result, value
    return best


def compare_steps(args: argparse.Namespace, case: str) -> None:
    chosen: dict[str, Any] = {}
    for mode in args.modes:
        print(f"\n{case}, {'x'.join(map(str, SHAPES[case]))}, {mode}", flush=True)
        result = ours(args, case, mode)
        if mode == "bfloat16" and not result["bfloat16"]:
            print("  not measured: this processor has no bfloat16 instructions")
            continue
        done, peak = result["ips"] * result["flop"] / 1e9, result["peak"] / 1e9
        show("taskkit", result, f", {done:.0f} of {peak:.0f} GFLOP/s ({done / peak:.0%})")
        if args.torch:
            other = pytorch(args, case, mode, chosen)
            if other["parameters"] != result["parameters"]:
                sys.exit("The two networks differ in size, so these figures do not compare.")
            speed, memory = (result[key] / other[key] for key in ("ips", "mb"))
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
