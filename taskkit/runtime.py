"""Threads, workers, BLAS dispatch and the allocator, chosen for the machine.

Most of these are read once, when Paddle's libraries load, so `prepare` runs before Paddle is
imported. A variable that the user has set is never replaced. `TASKKIT_FAST_CPU=0` leaves Paddle
as it comes, apart from its warnings.
"""

import ctypes
import logging
import math
import os
import platform
import sys
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Literal

__all__ = ["plain_layers", "prepare", "threads", "tuned_layers"]

_CGROUP = Path("/sys/fs/cgroup")
_OURS = "_TASKKIT_THREADS"  # tells a child process that MKL_NUM_THREADS was not the user's choice
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # glibc's malloc.h

_notes: list[str] | None = None  # what `prepare` did; None until it has run
_threads = 1
_plain = ContextVar("plain_layers", default=False)
_bfloat16 = ContextVar("bfloat16_products", default=False)


def prepare() -> None:
    """Apply the settings, once. After Paddle's import, apply those that still can be."""
    global _notes, _threads
    if _notes is not None:
        return
    _notes = []
    _quieten()
    requested = _requested_threads()
    if not _enabled():
        _threads = requested or 1
        _notes.append("tuning is off (TASKKIT_FAST_CPU=0)")
        return
    _keep_heap(_notes)
    _tune_libraries(_notes)
    if sys.modules.get("paddle"):
        # Paddle has written OMP_NUM_THREADS=1 by now, which looks just like the user's choice.
        requested = _requested_threads(_initial_environment()) if requested == 1 else requested
        _notes.append(
            "but Paddle was imported first, so idle threads spin and BLAS may be untuned: "
            "call taskkit.runtime.prepare() before importing it"
        )
    set_threads(requested or _default_threads())


def describe() -> str:
    """One line for the log: what is in force, or why it could not be."""
    prepare()
    return ", ".join(
        [f"CPU threads: {threads()} of {cores()} core{'s' * (cores() > 1)}", *(_notes or [])]
    )


def cores() -> int:
    """The cores this process may use, given its affinity and its cgroup's quota."""
    if hasattr(os, "sched_getaffinity"):
        count = len(os.sched_getaffinity(0))
    else:
        count = os.cpu_count() or 1
    return max(1, min([count, *(math.ceil(quota) for quota in _quotas())]))


def threads() -> int:
    """The number of compute threads. Results repeat bit for bit for a given number."""
    prepare()
    return _threads


def set_threads(count: int) -> None:
    """Compute with `count` threads from now on. The tuned layers follow `threads()`."""
    global _threads
    if count < 1:
        raise ValueError(f"The thread count must be at least 1, not {count}.")
    prepare()
    _threads = count
    # Not OMP_NUM_THREADS: above 1, it makes Paddle print a warning.
    os.environ["MKL_NUM_THREADS"] = os.environ[_OURS] = str(count)
    if sys.modules.get("paddle"):
        sys.modules["paddle"].base.core.set_num_threads(count)


def rank() -> int:
    """This process's number among the `ranks()` that train or evaluate together."""
    return int(os.environ.get("PADDLE_TRAINER_ID", "0")) if ranks() > 1 else 0


def ranks() -> int:
    return int(os.environ.get("PADDLE_TRAINERS_NUM", "1"))


def workers(requested: int | None, on_cpu: bool) -> int:
    """How many data workers to start. `None` chooses; a request is capped at the cores."""
    if requested is not None:
        return min(requested, cores())
    share = cores() // local_ranks()
    if on_cpu:  # the network needs the cores, and is slow enough for few workers to feed it
        return min(4, math.ceil(share / 4)) if share > 1 else 0
    return max(1, min(8, share - 1))


def cache_folder(name: str) -> Path:
    """Where things that can be made again are kept. It may not exist yet."""
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "taskkit" / name


@cache
def paddle_library(name: str) -> ctypes.CDLL:
    """Open one of the libraries in Paddle's wheel, once Paddle has been imported."""
    return ctypes.CDLL(str(Path(sys.modules["paddle"].__file__ or "").parent / "libs" / name))


def has_instructions(name: Literal["avx512", "bfloat16", "amx"]) -> bool:
    """Ask Paddle's oneDNN whether the processor has them, and `ONEDNN_MAX_CPU_ISA` allows them."""
    bits = {"avx512": 0x27, "bfloat16": 0xE7, "amx": 0xFEF}[name]  # dnnl_cpu_isa_t
    with suppress(OSError, AttributeError):  # not the x86-64 Linux wheel
        return paddle_library("libdnnl.so.3").dnnl_get_effective_cpu_isa() & bits == bits
    return False


def tuned_layers() -> bool:
    """Whether layers may leave Paddle's own operators."""
    return _enabled() and not _plain.get()


def plain_layers() -> AbstractContextManager[None]:
    """Use Paddle's own operators inside, as export, tracing and quantisation need."""
    return _raised(_plain)


def bfloat16_products() -> AbstractContextManager[None]:
    """Inside, the tuned layers round the factors of large products, if the processor gains by it.

    Tensors and sums stay float32. A backward pass does as its forward pass did.
    """
    return _raised(_bfloat16)


def bfloat16_wanted() -> bool:
    """Whether this is inside `bfloat16_products()`."""
    return _bfloat16.get()


@contextmanager
def _raised(flag: ContextVar[bool]) -> Iterator[None]:
    token = flag.set(True)
    try:
        yield
    finally:
        flag.reset(token)


def _enabled() -> bool:
    return os.environ.get("TASKKIT_FAST_CPU") != "0"


def _quieten() -> None:
    for_gpu = any(distributions(name="paddlepaddle-gpu"))  # whose warnings tell of a wrong CUDA
    os.environ.setdefault("GLOG_minloglevel", "1" if for_gpu else "2")
    warnings.filterwarnings("ignore", message="No ccache found")
    warnings.filterwarnings("ignore", message="When training, we now always track")
    warnings.filterwarnings("ignore", message=r"\s*Non compatible API")  # Paddle 3.2, of its own
    logging.root.addFilter(lambda record: not str(record.msg).startswith("If regularizer of a"))


def _requested_threads(environment: dict[str, str] | None = None) -> int | None:
    variables = os.environ if environment is None else environment
    inherited = variables.get("MKL_NUM_THREADS") == variables.get(_OURS)
    for name in ["OMP_NUM_THREADS"] if inherited else ["OMP_NUM_THREADS", "MKL_NUM_THREADS"]:
        value = variables.get(name, "").split(",")[0].strip()
        if value.isdigit() and int(value) > 0:
            return int(value)
    return None


def _initial_environment() -> dict[str, str]:
    """The variables this process started with, or the present ones where that is unknown."""
    try:
        entries = Path("/proc/self/environ").read_text(errors="replace").split("\0")
    except OSError:
        return dict(os.environ)
    return dict(entry.partition("=")[::2] for entry in entries)


def local_ranks() -> int:
    """The number of ranks on this machine."""
    return max(1, int(os.environ.get("PADDLE_LOCAL_SIZE", "1")))


def _default_threads() -> int:
    """This process's share of the physical cores: a core's second thread adds no arithmetic."""
    siblings = Path("/sys/devices/system/cpu").glob("cpu[0-9]*/topology/thread_siblings_list")
    physical = cores()
    with suppress(OSError):
        physical = len({path.read_text() for path in siblings}) or physical
    return max(1, min(cores(), physical) // local_ranks())


def _quotas() -> Iterator[float]:
    """CPU quotas, in cores, of this process's cgroup and its ancestors (versions 2 and 1)."""
    own = Path()
    with suppress(OSError, IndexError):
        own = Path(Path("/proc/self/cgroup").read_text().split("0::/")[1].strip())
    sources = [[_CGROUP / group / "cpu.max"] for group in (own, *own.parents)]
    sources.append([_CGROUP / "cpu/cpu.cfs_quota_us", _CGROUP / "cpu/cpu.cfs_period_us"])
    for files in sources:
        with suppress(OSError, ValueError):  # absent, or "max"
            quota, period = (int(word) for file in files for word in file.read_text().split())
            if quota > 0:
                yield quota / period


def _tune_libraries(notes: list[str]) -> None:
    # An idle thread spins for 200 ms by default, which starves whatever shares its core. One
    # millisecond bridges the gap between two layers, and so saves waking it for each.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("KMP_BLOCKTIME", "1")
    if not _requested_threads():  # NumPy's BLAS would be a second pool on the same cores
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with suppress(OSError):
        amd = {"AuthenticAMD", "avx2", "fma"} <= set(Path("/proc/cpuinfo").read_text().split())
        # MKL takes its slowest code path on processors that are not Intel's.
        if amd and os.environ.setdefault("MKL_DEBUG_CPU_TYPE", "5") == "5":
            notes.append("AVX2 BLAS on AMD")


def _keep_heap(notes: list[str]) -> None:
    """Reuse freed memory: glibc would unmap each large tensor and fault the next one in."""
    chosen = any(name.startswith(("MALLOC_MMAP", "MALLOC_TRIM")) for name in os.environ)
    chosen = chosen or "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", "")
    if platform.libc_ver()[0] != "glibc" or chosen:
        return
    libc = ctypes.CDLL(None)
    if libc.mallopt(_M_MMAP_MAX, 0) and libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1):
        notes.append("freed memory is reused")
