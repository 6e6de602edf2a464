"""Any convolution, and large matrix products, through the C interface of Paddle's oneDNN.

oneDNN picks a convolution's memory layouts, so each operand is reordered on the way in or out.
"""

import ctypes
import math
import threading
import weakref
from ctypes import byref, c_char, c_float, c_int64, c_void_p
from functools import cache, lru_cache
from typing import Any, NamedTuple

from paddle import Tensor

from taskkit import runtime
from taskkit_plugins.vision.fast.native import Space, empty

# From dnnl_types.h, version 3.
_CPU = _ANY_LAYOUT = _DIRECT = _IN_ORDER = _USER_SCRATCHPAD = 1
_BF16, _F32, _FORWARD_TRAINING, _QUERY_ARGUMENT = 2, 3, 64, 255
_SRC, _DST, _WEIGHTS, _BIAS, _SCRATCHPAD = 1, 17, 33, 41, 80
_DIFF_SRC, _DIFF_DST, _DIFF_WEIGHTS = 129, 145, 161
_OPERANDS = {  # the roles of (x, weight, y), and which of them is the result
    "forward": ((_SRC, _WEIGHTS, _DST), 2),
    "backward_data": ((_DIFF_SRC, _WEIGHTS, _DIFF_DST), 0),
    "backward_weights": ((_SRC, _DIFF_WEIGHTS, _DIFF_DST), 1),
}
_lock = threading.Lock()  # plans and the stream are shared

Shape = tuple[int, ...]


class Geometry(NamedTuple):
    """One convolution: the shapes of its input, weight and output, and its settings."""

    x: Shape
    weight: Shape
    y: Shape
    stride: Shape
    padding: Shape
    """Above and to the left. The other sides have what the output's size implies."""
    dilation: Shape
    groups: int
    bfloat16: bool = False
    """Whether the factors may be rounded. Tensors and sums are float32 regardless."""


class _Argument(ctypes.Structure):
    _fields_ = (("role", ctypes.c_int), ("memory", c_void_p))


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(runtime.paddle_library("libdnnl.so.3"), f"dnnl_{name}")(*arguments):
        raise RuntimeError(
            f"oneDNN's {name} failed with status {status}. "
            "Set TASKKIT_FAST_CPU=0 to use Paddle's own operators."
        )


def _create(name: str, *arguments: Any) -> c_void_p:
    """A oneDNN object that is destroyed with its handle."""
    handle = c_void_p()
    _call(name, byref(handle), *arguments)
    kind = "primitive_desc" if "primitive_desc" in name else name.partition("_create")[0]
    weakref.finalize(handle, _call, f"{kind}_destroy", c_void_p(handle.value)).atexit = False
    return handle


def version() -> tuple[int, ...]:
    function = runtime.paddle_library("libdnnl.so.3").dnnl_version
    function.restype = ctypes.POINTER(ctypes.c_int * 3)
    return tuple(function().contents)


@cache
def _engine() -> c_void_p:
    return _create("engine_create", _CPU, ctypes.c_size_t(0))


@cache
def _stream() -> c_void_p:
    return _create("stream_create", _engine(), _IN_ORDER)


@cache
def _attributes() -> c_void_p:
    attributes = _create("primitive_attr_create")
    _call("primitive_attr_set_scratchpad_mode", attributes, _USER_SCRATCHPAD)
    return attributes


def _layout(description: c_void_p, role: int) -> c_void_p:
    """The layout chosen for an operand, which lives as long as the description."""
    query = runtime.paddle_library("libdnnl.so.3").dnnl_primitive_desc_query_md
    query.restype = c_void_p
    return c_void_p(query(description, _QUERY_ARGUMENT, role))


def _dims(values: Any) -> Any:
    return (c_int64 * 12)(*values)


class _Buffer:
    """A layout, with a memory object that is pointed at a tensor for each run."""

    def __init__(self, layout: c_void_p) -> None:
        size = runtime.paddle_library("libdnnl.so.3").dnnl_memory_desc_get_size
        size.restype = ctypes.c_size_t
        self.floats = size(layout) // 4 + 1
        self.memory = _create("memory_create", layout, _engine(), None)

    def point_at(self, tensor: Tensor | Space) -> Tensor | Space:
        _call("memory_set_data_handle", self.memory, c_void_p(tensor.data_ptr()))
        return tensor


class _Primitive:
    def __init__(self, description: c_void_p, buffers: dict[int, _Buffer]) -> None:
        self._handle, self.buffers = _create("primitive_create", description), buffers
        pairs = [_Argument(role, buffer.memory) for role, buffer in buffers.items()]
        self._arguments = (_Argument * len(pairs))(*pairs)

    def run(self) -> None:
        _call("primitive_execute", self._handle, _stream(), len(self.buffers), self._arguments)


def _describe(kind: str, g: Geometry, shapes: list[Shape]) -> c_void_p:
    types = [_BF16 if g.bfloat16 and at != _OPERANDS[kind][1] else _F32 for at in range(3)]
    layouts = [
        _create("memory_desc_create_with_tag", len(shape), _dims(shape), dtype, _ANY_LAYOUT)
        for shape, dtype in zip(shapes, types, strict=True)
    ]
    x, weight, y = layouts
    operands = (x, weight, y) if kind == "backward_data" else (x, weight, None, y)  # no bias
    axes = zip(g.x[2:], g.weight[2:], g.y[2:], g.stride, g.padding, g.dilation, strict=True)
    after = [max(0, (m - 1) * s + d * (k - 1) + 1 - n - p) for n, k, m, s, p, d in axes]
    settings = map(_dims, (g.stride, [d - 1 for d in g.dilation], g.padding, after))
    arguments = [_DIRECT, *operands, *settings]
    if kind == "forward":
        arguments.insert(0, _FORWARD_TRAINING)
    else:
        arguments.append(_describe("forward", g, shapes))
    return _create(
        f"convolution_{kind}_primitive_desc_create", _engine(), *arguments, _attributes()
    )


class _Plan:
    """One pass of one convolution, with the reorders that it needs."""

    def __init__(self, kind: str, g: Geometry) -> None:
        grouped = (g.groups, g.weight[0] // g.groups, *g.weight[1:])
        shapes = [g.x, grouped if g.groups > 1 else g.weight, g.y]
        description = _describe(kind, g, shapes)
        dnnl = runtime.paddle_library("libdnnl.so.3")
        roles, self._result = _OPERANDS[kind]
        layouts = {role: _layout(description, role) for role in (*roles, _SCRATCHPAD)}
        buffers = {role: _Buffer(layout) for role, layout in layouts.items()}
        self._temporary = [buffers[_SCRATCHPAD]]
        self._operands: list[_Buffer] = []
        self._steps = [_Primitive(description, buffers)]
        for index, (role, shape) in enumerate(zip(roles, shapes, strict=True)):
            strides = _dims(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
            plain = _create(
                "memory_desc_create_with_strides", len(shape), _dims(shape), _F32, strides
            )
            if dnnl.dnnl_memory_desc_equal(plain, layouts[role]):
                self._operands.append(buffers[role])
                continue
            self._operands.append(_Buffer(plain))
            self._temporary.append(buffers[role])
            ours, theirs = (plain, self._operands[-1]), (layouts[role], buffers[role])
            if index == self._result:
                self._steps.append(_reorder(*theirs, *ours))
            else:
                self._steps.insert(0, _reorder(*ours, *theirs))

    def run(self, tensors: tuple[Tensor, Tensor, Tensor]) -> Tensor:
        alive = [buffer.point_at(Space([buffer.floats])) for buffer in self._temporary]
        for buffer, tensor in zip(self._operands, tensors, strict=True):
            buffer.point_at(tensor)
        for step in self._steps:
            step.run()
        del alive
        return tensors[self._result]


def _reorder(layout: c_void_p, source: _Buffer, new: c_void_p, target: _Buffer) -> _Primitive:
    description = _create("reorder_primitive_desc_create", layout, _engine(), new, _engine(), None)
    return _Primitive(description, {_SRC: source, _DST: target})


@lru_cache(maxsize=512)
def _plan(kind: str, g: Geometry, threads: int) -> _Plan:
    return _Plan(kind, g)  # which divides its work among the threads that OpenMP has now


def _run(kind: str, g: Geometry, x: Tensor, weight: Tensor, y: Tensor) -> Tensor:
    with _lock:
        runtime.paddle_library("libiomp5.so").omp_set_num_threads(runtime.threads())
        return _plan(kind, g, runtime.threads()).run((x, weight, y))


def forward(g: Geometry, x: Tensor, weight: Tensor) -> Tensor:
    return _run("forward", g, x, weight, empty(g.y))


def input_gradient(g: Geometry, weight: Tensor, dy: Tensor) -> Tensor:
    return _run("backward_data", g, empty(g.x), weight, dy)


def weight_gradient(g: Geometry, x: Tensor, dy: Tensor) -> Tensor:
    return _run("backward_weights", g, x, empty(g.weight), dy)


@lru_cache(maxsize=256)
def _product(sizes: Shape, flipped: tuple[bool, bool], biased: bool, threads: int) -> _Primitive:
    def matrix(rows: int, columns: int, dtype: int, flip: bool = False) -> c_void_p:
        strides = _dims((1, rows) if flip else (columns, 1))
        return _create("memory_desc_create_with_strides", 2, _dims((rows, columns)), dtype, strides)

    m, n, k = sizes
    a, b = matrix(m, k, _BF16, flipped[0]), matrix(k, n, _BF16, flipped[1])
    layouts = {
        _SRC: a,
        _WEIGHTS: b,
        _BIAS: matrix(1, n, _F32) if biased else None,
        _DST: matrix(m, n, _F32),
    }
    description = _create(
        "matmul_primitive_desc_create", _engine(), *layouts.values(), _attributes()
    )
    layouts[_SCRATCHPAD] = _layout(description, _SCRATCHPAD)
    return _Primitive(description, {role: _Buffer(at) for role, at in layouts.items() if at})


def multiply(
    c: Tensor, a: Tensor, b: Tensor, sizes: Shape, flipped: tuple[bool, bool],
    bfloat16: bool = False, bias: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """C[m, n] = A[m, k] B[k, n], for `sizes` (m, n, k). A flipped matrix is stored transposed.

    With `bfloat16`, that is what A and B hold, and a `bias` may be added to each row.
    """
    m, n, k = sizes
    with _lock:
        runtime.paddle_library("libiomp5.so").omp_set_num_threads(runtime.threads())
        if bfloat16:
            product = _product(sizes, flipped, bias is not None, runtime.threads())
            scratch = Space([product.buffers[_SCRATCHPAD].floats])
            tensors = {_SRC: a, _WEIGHTS: b, _BIAS: bias, _DST: c, _SCRATCHPAD: scratch}
            for role, buffer in product.buffers.items():
                buffer.point_at(tensors[role])
            product.run()
            return c
        strides = m if flipped[0] else k, k if flipped[1] else n, n
        left, right, result = (
            (c_void_p(tensor.data_ptr()), c_int64(stride))
            for tensor, stride in zip((a, b, c), strides, strict=True)
        )
        forms = (c_char(b"T" if flip else b"N") for flip in flipped)
        _call("sgemm", *forms, *map(c_int64, sizes), c_float(1), *left, *right, c_float(0), *result)
    return c
