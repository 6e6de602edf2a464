"""1x1 convolution: in NCHW each image is a matrix already."""

# numba infers the types in compiled code.
# mypy: allow-untyped-defs, allow-incomplete-defs

from paddle import Tensor

from taskkit import runtime
from taskkit_plugins.vision.fast.compiler import Floats
from taskkit_plugins.vision.fast.matrix import product
from taskkit_plugins.vision.fast.native import Kernel, Space, ceil_div, empty
from taskkit_plugins.vision.fast.onednn import Geometry, multiply
from taskkit_plugins.vision.fast.planes import add_up
from taskkit_plugins.vision.fast.processor import LANES

_SPAN = 1024  # pixels to a task


def suits(g: Geometry) -> bool:
    pixels = g.x[2] * g.x[3]
    plain = g.weight[2:] == g.stride == (1, 1) and g.padding == (0, 0) and g.x[2:] == g.y[2:]
    return plain and g.groups == 1 and (pixels == 1 or pixels >= 32)  # others are too narrow


@Kernel
def _mix(task, _: Floats, x: Floats, w: Floats, y: Floats, ins, outs, pixels, spans, flipped, half):
    image, start = task // spans, task % spans * _SPAN
    source, target = x + (image * ins * pixels + start), y + (image * outs * pixels + start)
    count, stride = min(_SPAN, pixels - start), outs if flipped else ins
    product(half, outs, count, ins, w, stride, flipped, source, pixels, 0, target, pixels, 0)


@Kernel
def _correlate(
    part, _: Floats, a: Floats, b: Floats, sums: Floats, m, n, pixels, spans, tasks, parts, half
):
    first, c = part * tasks // parts, sums + part * m * n
    for task in range(first, (part + 1) * tasks // parts):
        image, start = task // spans, task % spans * _SPAN
        left, right = a + (image * m * pixels + start), b + (image * n * pixels + start)
        count = min(_SPAN, pixels - start)
        product(half, m, n, count, left, pixels, 0, right, pixels, 1, c, n, task > first)


def _half(g: Geometry) -> bool:
    """With few channels, rounding the factors takes longer than it saves."""
    return g.bfloat16 and min(g.weight[:2]) >= 32


def _product(g: Geometry, x: Tensor, weight: Tensor, flipped: bool) -> Tensor:
    images, outs, height, width = shape = g.x if flipped else g.y
    y, ins, spans = empty(shape), x.shape[1], ceil_div(height * width, _SPAN)
    if height * width == 1:
        return multiply(y, x, weight, (images, outs, ins), (False, not flipped))
    _mix(images * spans, x, weight, y, ins, outs, height * width, spans, flipped, _half(g))
    return y


def forward(g: Geometry, x: Tensor, weight: Tensor) -> Tensor:
    return _product(g, x, weight, flipped=False)


def input_gradient(g: Geometry, weight: Tensor, dy: Tensor) -> Tensor:
    return _product(g, dy, weight, flipped=True)


def weight_gradient(g: Geometry, x: Tensor, dy: Tensor) -> Tensor:
    (images, ins, height, width), outs = g.x, g.y[1]
    if height * width == 1:
        return multiply(empty(g.weight), dy, x, (outs, ins, images), (True, False))
    spans = ceil_div(height * width, _SPAN)
    parts = min(images * spans, 2 * runtime.threads())
    sizes = height * width, spans, images * spans, parts, _half(g)

    def cost(m: int, n: int) -> int:
        """The right factor fills whole vectors, and transposing it is like 16 more rows."""
        return (m + 16) * ceil_div(n, LANES)

    if cost(outs, ins) <= cost(ins, outs):
        _correlate(parts, dy, x, sums := Space([parts, *g.weight]), outs, ins, *sizes)
        return add_up(sums)
    _correlate(parts, x, dy, sums := Space([parts, ins, outs, 1, 1]), ins, outs, *sizes)
    return add_up(sums, swapped=True)
