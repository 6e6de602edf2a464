"""Runs numba kernels on the OpenMP threads that Paddle's BLAS and oneDNN already use.

One pool means no second set of threads waiting for the same cores. A kernel is a function of a
task number, and no two tasks write to one place, so the result does not depend on which thread
takes which task.
"""

# numba infers the types in compiled code.
# mypy: allow-untyped-defs, allow-incomplete-defs

import ctypes
import inspect
import math
import threading
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any

import llvmlite.binding
import numba
import numpy as np
import paddle
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from paddle import Tensor

from taskkit import runtime
from taskkit_plugins.vision.fast.simd import POINTER, inline

Floats = Annotated[Any, "float32 *"]
"""In a kernel's signature: a pointer to float32. The caller passes a tensor or an address."""

_MAX_ARGUMENTS = 20
_LARGE = 1 << 18  # floats
_CPU = paddle.CPUPlace()
_local = threading.local()


@cache
def library(name: str) -> ctypes.CDLL:
    """One of the libraries in Paddle's wheel."""
    return ctypes.CDLL(str(Path(paddle.__file__).parent / "libs" / name))


@cache
def available() -> bool:
    """Whether this build of Paddle has the libraries, as its x86-64 Linux wheels do."""
    try:
        library("libiomp5.so").GOMP_parallel.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_uint] * 2
        onednn = library("libdnnl.so.3").dnnl_convolution_forward_primitive_desc_create
        address = ctypes.cast(library("libmklml_intel.so").cblas_sgemm, ctypes.c_void_p).value
    except (OSError, AttributeError):
        return False
    llvmlite.binding.add_symbol("cblas_sgemm", address)
    return bool(onednn)


def empty(shape: Sequence[int]) -> Tensor:
    """An uninitialised float32 tensor, aligned to a cache line."""
    size = math.prod(shape)
    if size < _LARGE:
        return paddle._C_ops.empty(shape, paddle.float32, _CPU)
    # Paddle asks glibc for aligned blocks, and one of those does not fit the hole that another of
    # its size has left, so the heap would grow by half. NumPy's plain blocks do fit.
    block = np.empty(size + 16, np.float32)
    start = -block.ctypes.data % 64 // 4
    return paddle.from_dlpack(block[start : start + size].reshape(shape))


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


_int, _float = types.int64, types.float32
_sgemm = types.ExternalFunction(
    "cblas_sgemm",
    types.void(*[_int] * 6, _float, POINTER, _int, POINTER, _int, _float, POINTER, _int),
)


@inline
def gemm(m, n, k, a, a_stride, a_flipped, b, b_stride, b_flipped, c, c_stride, add):
    """In a kernel: C[m, n] = A[m, k] B[k, n], plus C if `add`. A flipped matrix is transposed."""
    row_major, a_form, b_form, keep = 101, 111 + a_flipped, 111 + b_flipped, 1.0 if add else 0.0
    _sgemm(row_major, a_form, b_form, m, n, k, 1.0, a, a_stride, b, b_stride, keep, c, c_stride)


@intrinsic
def _take_number(_, counter):
    def lower(context, builder, signature, values):
        return builder.atomic_rmw("add", values[0], ir.IntType(64)(1), "monotonic")

    return _int(counter), lower


@intrinsic
def _call(_, job, task, scratch):
    """Call the job's kernel. In C's convention it ignores the arguments that it does not have."""

    def lower(context, builder, signature, values):
        word = ir.IntType(64)
        fields = [
            builder.load(builder.gep(values[0], [word(i)])) for i in range(5, 6 + _MAX_ARGUMENTS)
        ]
        kind = ir.FunctionType(ir.VoidType(), [word] * (2 + _MAX_ARGUMENTS))
        builder.call(builder.inttoptr(fields[0], kind.as_pointer()), [*values[1:], *fields[1:]])

    return types.void(job, _int, _int), lower


def _work(job):
    """What each thread runs. `Kernel.__call__` lays out the job."""
    tasks, scratch, scratch_bytes = job[2], job[3], job[4]
    scratch += _take_number(job + 1) * scratch_bytes
    task = _take_number(job)
    while task < tasks:
        _call(job, task, scratch)
        task = _take_number(job)


def _compile(function: Callable[..., None], *parameters: types.Type) -> Any:
    signature = types.void(*parameters)
    try:
        return numba.cfunc(signature, cache=True, error_model="numpy")(function)
    except (RuntimeError, OSError):  # nowhere to keep the cache
        return numba.cfunc(signature, error_model="numpy")(function)


@cache
def _worker() -> Any:
    return _compile(_work, types.CPointer(_int))


def _scratch(floats: int) -> Tensor:
    """Space that is the calling thread's until it asks again."""
    if getattr(_local, "floats", -1) < floats:
        _local.floats, _local.space = floats, empty([floats + 1])
    return _local.space


class Kernel:
    """Decorates `f(task, scratch, ...)`, whose other parameters are `Floats` or integers.

    It is compiled when first called, and the machine code is kept on disk.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function

    @cached_property
    def _compiled(self) -> Any:
        parameters = inspect.signature(self._function).parameters.values()
        kinds = [POINTER if p.annotation is Floats else _int for p in parameters]
        return _compile(self._function, *kinds)

    def __call__(self, tasks: int, *arguments: Any, scratch: int = 0) -> None:
        """Run tasks 0 to `tasks` - 1, giving each thread `scratch` floats of its own."""
        threads = runtime.threads() if tasks > 1 else 1
        scratch_bytes = ceil_div(scratch, 16) * 64
        job = (ctypes.c_int64 * (6 + _MAX_ARGUMENTS))(
            0,  # the next task
            0,  # the next share of the scratch space
            tasks,
            _scratch(threads * scratch_bytes // 4).data_ptr(),
            scratch_bytes,
            self._compiled.address,
            *[a if isinstance(a, int) else a.data_ptr() for a in arguments],
        )
        library("libiomp5.so").GOMP_parallel(_worker().address, job, threads, 0)
