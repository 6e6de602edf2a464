"""Convolution and its transpose for autograd, each by the fastest method that suits it."""

from functools import lru_cache
from types import ModuleType
from typing import Any

from paddle import Tensor
from paddle.autograd import PyLayer

from taskkit_plugins.vision.fast import (
    depthwise,
    onednn,
    planes,
    pointwise,
    remake,
    resample,
    winograd,
)
from taskkit_plugins.vision.fast.native import gradients, wanted
from taskkit_plugins.vision.fast.onednn import Geometry


@lru_cache(maxsize=1024)
def _method(g: Geometry) -> ModuleType:
    return next((m for m in (pointwise, depthwise, winograd) if m.suits(g)), onednn)


def _remember(ctx: Any, g: Geometry, x: Tensor, weight: Tensor, bias: Tensor | None) -> None:
    remake.keep(ctx, x, weight, worthwhile=_method(g) is winograd and g.y[1] >= 64)
    ctx.geometry = g
    ctx.wanted = wanted(x, weight, bias)


def _with_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    if bias is not None:
        planes.add_bias(y, bias)
    return y


def _results(ctx: Any, dx: Tensor | None, dw: Tensor | None, dy: Tensor) -> tuple[Any, ...]:
    return gradients(ctx.wanted, dx, dw, planes.bias_gradient(dy) if any(ctx.wanted[2:]) else None)


class Convolution(PyLayer):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, g: Geometry) -> Tensor:
        _remember(ctx, g, x, weight, bias)
        return _with_bias(_method(g).forward(g, x, weight), bias)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), g, dy = remake.kept(ctx), ctx.geometry, dy.contiguous()
        method = _method(g)
        dw = method.weight_gradient(g, x, dy) if ctx.wanted[1] else None
        dx = method.input_gradient(g, weight, dy) if ctx.wanted[0] else None
        return _results(ctx, dx, dw, dy)


def _as_pointwise(g: Geometry) -> Geometry | None:
    """A 2x2 window that moves by 2 is a 1x1 convolution of the four pixels stacked as channels."""
    tiled = g.weight[2:] == g.stride == (2, 2) and g.padding == (0, 0) and g.dilation == (1, 1)
    if not tiled or g.groups > 1:
        return None
    x, weight = (g.x[0], 4 * g.x[1], *g.y[2:]), (g.y[1], 4 * g.x[1], 1, 1)
    return g._replace(x=x, weight=weight, stride=(1, 1))


class TransposedConvolution(PyLayer):
    """The backward pass of the convolution `g`, run forwards: it maps `g.y` to `g.x`."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, g: Geometry) -> Tensor:
        _remember(ctx, g, x, weight, bias)
        if flat := _as_pointwise(g):
            y = resample.depth_to_space(pointwise.input_gradient(flat, weight, x))
        else:
            y = onednn.input_gradient(g, weight, x)
        return _with_bias(y, bias)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), g, dy = remake.kept(ctx), ctx.geometry, dy.contiguous()
        method: ModuleType = onednn
        source = dy
        if flat := _as_pointwise(g):
            method, g, source = pointwise, flat, resample.space_to_depth(dy)
        dw = method.weight_gradient(g, source, x).reshape(weight.shape) if ctx.wanted[1] else None
        dx = method.forward(g, source, weight) if ctx.wanted[0] else None
        return _results(ctx, dx, dw, dy)
