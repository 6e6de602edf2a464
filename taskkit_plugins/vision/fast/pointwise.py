"""1x1 convolution: in NCHW each image is a matrix already, so BLAS needs no copy of it."""

# numba infers the types in compiled code.
# mypy: allow-untyped-defs, allow-incomplete-defs

import paddle
from paddle import Tensor

from taskkit import runtime
from taskkit_plugins.vision.fast.native import Floats, Kernel, ceil_div, empty, gemm
from taskkit_plugins.vision.fast.onednn import Geometry
from taskkit_plugins.vision.fast.planes import add_up

_SPAN = 1024  # pixels to a task


def suits(g: Geometry) -> bool:
    pixels = g.x[2] * g.x[3]
    plain = g.weight[2:] == g.stride == (1, 1) and g.padding == (0, 0) and g.groups == 1
    return plain and (pixels == 1 or pixels >= 32)  # between, the products are too narrow


@Kernel
def _mix(task, _: Floats, x: Floats, w: Floats, y: Floats, ins, outs, pixels, spans, flipped):
    image, start = task // spans, task % spans * _SPAN
    source, target = x + (image * ins * pixels + start), y + (image * outs * pixels + start)
    count, stride = min(_SPAN, pixels - start), outs if flipped else ins
    gemm(outs, count, ins, w, stride, flipped, source, pixels, 0, target, pixels, False)


@Kernel
def _correlate(
    part, _: Floats, x: Floats, dy: Floats, dw: Floats, ins, outs, pixels, spans, tasks, parts
):
    first = part * tasks // parts
    for task in range(first, (part + 1) * tasks // parts):
        image, start = task // spans, task % spans * _SPAN
        a, b = dy + (image * outs * pixels + start), x + (image * ins * pixels + start)
        count = min(_SPAN, pixels - start)
        gemm(
            outs, ins, count, a, pixels, 0, b, pixels, 1, dw + part * outs * ins, ins, task > first
        )


def _product(x: Tensor, weight: Tensor, shape: tuple[int, ...], flipped: bool) -> Tensor:
    images, outs, height, width = shape
    if height * width == 1:
        return paddle.matmul(x.flatten(1), weight.flatten(1), False, not flipped).reshape(shape)
    y, spans = empty(shape), ceil_div(height * width, _SPAN)
    _mix(images * spans, x, weight, y, x.shape[1], outs, height * width, spans, flipped)
    return y


def forward(g: Geometry, x: Tensor, weight: Tensor) -> Tensor:
    return _product(x, weight, g.y, flipped=False)


def input_gradient(g: Geometry, weight: Tensor, dy: Tensor) -> Tensor:
    return _product(dy, weight, g.x, flipped=True)


def weight_gradient(g: Geometry, x: Tensor, dy: Tensor) -> Tensor:
    images, ins, height, width = g.x
    if height * width == 1:
        return paddle.matmul(dy.flatten(1), x.flatten(1), True).reshape(g.weight)
    spans = ceil_div(height * width, _SPAN)
    parts = min(images * spans, 2 * runtime.threads())
    dw = empty([parts, *g.weight])
    _correlate(parts, x, dy, dw, ins, g.y[1], height * width, spans, images * spans, parts)
    return add_up(dw)
