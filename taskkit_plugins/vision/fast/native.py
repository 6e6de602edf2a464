"""Runs kernels on the OpenMP threads that Paddle's BLAS and oneDNN already use.

One pool means no second set of threads waiting for the same cores. A kernel is a function of a
task number, and no two tasks write to one place, so the result does not depend on which thread
takes which task.
"""

import ctypes
import math
import threading
from array import array
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np
import paddle
from llvmlite import ir
from paddle import Tensor

from taskkit import runtime
from taskkit_plugins.vision.fast import processor
from taskkit_plugins.vision.fast.compiler import Compiled, call

_MAX_ARGUMENTS = 26
_LARGE = 1 << 15  # floats
_CPU = paddle.CPUPlace()
_local = threading.local()


class Space:
    """Uninitialised floats, aligned to a cache line. It is quicker to make than a tensor."""

    def __init__(self, shape: Sequence[int]) -> None:
        self.shape, self.block = shape, np.empty(math.prod(shape) + 16, np.float32)
        address = ctypes.addressof(ctypes.c_char.from_buffer(self.block.data))
        self.start = -address % 64
        self._address = address + self.start

    def data_ptr(self) -> int:
        return self._address


def empty(shape: Sequence[int]) -> Tensor:
    """An uninitialised float32 tensor, aligned to a cache line."""
    if math.prod(shape) < _LARGE:
        return paddle._C_ops.empty(shape, paddle.float32, _CPU)
    # Paddle asks glibc for aligned blocks, and one of those does not fit the hole that another of
    # its size has left, so the heap would grow by half. NumPy's plain blocks do fit.
    space = Space(shape)
    return paddle.from_dlpack(np.ndarray(shape, np.float32, space.block, space.start).__dlpack__())


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def in_bfloat16() -> bool:
    """Whether products are to be taken in bfloat16 now. A backward pass does as its forward did."""
    return processor.BFLOAT16 and runtime.bfloat16_wanted()


def wanted(*tensors: Tensor | None) -> list[bool]:
    """For each tensor that goes into a `PyLayer`, whether it needs a gradient."""
    return [not tensor.stop_gradient for tensor in tensors if tensor is not None]


def gradients(wanted: list[bool], *results: Tensor | None) -> tuple[Tensor | None, ...]:
    """What a `PyLayer` must return: one for each tensor that came in, or None if it wants none."""
    return tuple(result if on else None for result, on in zip(results, wanted, strict=False))


class _Worker(Compiled):
    """Written in LLVM's terms, since OpenMP calls it by C's convention."""

    def _module(self) -> Any:
        word, module = ir.IntType(64), ir.Module()
        function = ir.Function(
            module, ir.FunctionType(ir.VoidType(), [word.as_pointer()]), self.symbol
        )
        start, take, run, end = (function.append_basic_block() for _ in range(4))
        builder = ir.IRBuilder(start)
        places = [builder.gep(function.args[0], [word(i)]) for i in range(6 + _MAX_ARGUMENTS)]
        tasks, scratch, scratch_bytes, kernel, *arguments = map(builder.load, places[2:])
        share = builder.atomic_rmw("add", places[1], word(1), "monotonic")
        scratch = builder.add(scratch, builder.mul(share, scratch_bytes))
        builder.branch(take)
        builder.position_at_end(take)
        task = builder.atomic_rmw("add", places[0], word(1), "monotonic")
        builder.cbranch(builder.icmp_signed("<", task, tasks), run, end)
        builder.position_at_end(run)
        # In C's convention a kernel ignores the arguments that it does not have.
        arguments = [task, scratch, *arguments]
        call(builder, lambda kind: builder.inttoptr(kernel, kind.as_pointer()), arguments)
        builder.branch(take)
        builder.position_at_end(end)
        builder.ret_void()
        return llvm.parse_assembly(str(module))


@_Worker
def _work() -> None:
    """What each thread runs. `Kernel.__call__` lays out the job."""


@cache
def _parallel() -> Callable[[int, int, int, int], None]:
    function = runtime.paddle_library("libiomp5.so").GOMP_parallel
    function.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_uint] * 2
    return function


def _scratch(floats: int) -> int:
    """The address of space that is the calling thread's until it asks again."""
    if getattr(_local, "floats", -1) < floats:
        _local.floats, _local.space = floats, Space([floats])
    return _local.space.data_ptr()


class Kernel(Compiled):
    """Decorates `f(task, scratch, ...)`, whose other parameters are pointers or integers."""

    def __call__(self, tasks: int, *arguments: Any, scratch: int = 0) -> None:
        """Run tasks 0 to `tasks` - 1, giving each thread `scratch` floats of its own."""
        threads = runtime.threads() if tasks > 1 else 1
        scratch_bytes = ceil_div(scratch, 16) * 64
        space = _scratch(threads * scratch_bytes // 4)
        # It starts with two counters: the next task, and the next share of the scratch space.
        job = array("q", [0, 0, tasks, space, scratch_bytes, self.address()])
        job.extend([a if isinstance(a, int) else a.data_ptr() for a in arguments])
        job.frombytes(bytes(8 * (_MAX_ARGUMENTS - len(arguments))))
        _parallel()(_work.address(), job.buffer_info()[0], threads, 0)
