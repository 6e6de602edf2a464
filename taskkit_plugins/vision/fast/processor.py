"""Which of the processor's instructions the kernels use.

oneDNN has the last word, so that `ONEDNN_MAX_CPU_ISA` limits its code and ours alike.
"""

import os
from contextlib import suppress

import llvmlite.binding as llvm
import paddle  # noqa: F401 - it brings oneDNN

from taskkit.runtime import has_instructions


def _features() -> str:
    with suppress(RuntimeError):  # LLVM cannot tell on every platform
        return os.environ.get("NUMBA_CPU_FEATURES", llvm.get_host_cpu_features().flatten())
    return ""


NAME = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
LANES = 16 if has_instructions("avx512") and "+avx512f" in _features().split(",") else 8
"""Floats to a vector."""
FEATURES = _features() + ("" if LANES == 16 else ",-avx512f")
BFLOAT16 = LANES == 16 and has_instructions("bfloat16") and "+avx512bf16" in FEATURES.split(",")
AMX = BFLOAT16 and has_instructions("amx")
"""Whether it has Intel's matrix unit, which only oneDNN's code uses."""
