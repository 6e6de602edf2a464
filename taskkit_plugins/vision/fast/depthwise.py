"""Depthwise convolution, with eight channels in the lanes of a vector.

A task interleaves eight planes into scratch space, which stays in cache, with zeros to the left
and right. Rows of padding are skipped instead: on a text line they are most of the window.
"""

# numba infers the types in compiled code.
# mypy: allow-untyped-defs, allow-incomplete-defs

from paddle import Tensor

from taskkit_plugins.vision.fast.native import Floats, Kernel, ceil_div, empty
from taskkit_plugins.vision.fast.onednn import Geometry
from taskkit_plugins.vision.fast.planes import add_up
from taskkit_plugins.vision.fast.simd import (
    LANES,
    clear,
    deinterleave,
    inline,
    interleave,
    load,
    splat,
    store,
)

_RUN = 4  # output pixels computed together, to hide the latency of each one's sum


def suits(g: Geometry) -> bool:
    square = all(a == b for a, b in (g.weight[2:], g.padding, g.dilation))
    return square and g.groups == g.x[1] == g.y[1] > 1


@inline
def _read_rows(planes, channels, height, width, vectors, pitch):
    for row in range(height):
        interleave(planes + row * width, height * width, channels, width, vectors + row * pitch)


@inline
def _write_rows(planes, channels, height, width, vectors, pitch):
    for row in range(height):
        deinterleave(planes + row * width, height * width, channels, width, vectors + row * pitch)


@Kernel
def _forward(
    task, scratch: Floats, x: Floats, w: Floats, y: Floats, images, channels, x_height, x_width,
    y_height, y_width, size, down, across, padding, dilation, x_pitch, y_pitch, parts,
):  # fmt: skip
    first, part = task // parts * LANES, task % parts
    left, taps, step = channels - first, size * size, across * LANES
    xs = scratch + taps * LANES
    ys = xs + x_height * x_pitch
    clear(scratch, taps * LANES + x_height * x_pitch)
    interleave(w + first * taps, taps, left, taps, scratch)
    for image in range(part * images // parts, (part + 1) * images // parts):
        plane = image * channels + first
        source = x + plane * x_height * x_width
        _read_rows(source, left, x_height, x_width, xs + padding * LANES, x_pitch)
        for row in range(y_height):
            for column in range(0, y_width, _RUN):
                a = b = c = d = splat(0)
                for i in range(size):
                    at = row * down + i * dilation - padding
                    if 0 <= at < x_height:
                        for j in range(size):
                            tap = load(scratch + (i * size + j) * LANES)
                            p = xs + (at * x_pitch + column * step + j * dilation * LANES)
                            a += tap * load(p)
                            b += tap * load(p + step)
                            c += tap * load(p + 2 * step)
                            d += tap * load(p + 3 * step)
                q = ys + (row * y_pitch + column * LANES)
                store(q, a)
                store(q + LANES, b)
                store(q + 2 * LANES, c)
                store(q + 3 * LANES, d)
        _write_rows(y + plane * y_height * y_width, left, y_height, y_width, ys, y_pitch)


@inline
def _pass_back(x, dx, dy, tap):
    """Give one input pixel its share of `dy`, and return the tap's."""
    gradient = load(dy)
    store(dx, load(dx) + tap * gradient)
    return gradient * load(x)


@Kernel
def _backward(
    task, scratch: Floats, x: Floats, w: Floats, dy: Floats, dx: Floats, dw: Floats, images,
    channels, x_height, x_width, y_height, y_width, size, down, across, padding, dilation,
    x_pitch, y_pitch, parts,
):  # fmt: skip
    first, part = task // parts * LANES, task % parts
    left, taps, step = channels - first, size * size, across * LANES
    dws = scratch + taps * LANES
    xs = dws + taps * LANES
    dys = xs + x_height * x_pitch
    dxs = dys + y_height * y_pitch
    clear(scratch, 2 * taps * LANES + x_height * x_pitch + y_height * y_pitch)
    interleave(w + first * taps, taps, left, taps, scratch)
    for image in range(part * images // parts, (part + 1) * images // parts):
        plane = image * channels + first
        start = plane * x_height * x_width
        _read_rows(x + start, left, x_height, x_width, xs + padding * LANES, x_pitch)
        _read_rows(dy + plane * y_height * y_width, left, y_height, y_width, dys, y_pitch)
        clear(dxs, x_height * x_pitch)
        for row in range(y_height):
            for i in range(size):
                at = row * down + i * dilation - padding
                if not 0 <= at < x_height:
                    continue
                for j in range(size):
                    index = (i * size + j) * LANES
                    tap = load(scratch + index)
                    a = b = c = d = splat(0)
                    for column in range(0, y_width, _RUN):
                        offset = at * x_pitch + column * step + j * dilation * LANES
                        p, q, r = xs + offset, dxs + offset, dys + (row * y_pitch + column * LANES)
                        a += _pass_back(p, q, r, tap)
                        b += _pass_back(p + step, q + step, r + LANES, tap)
                        c += _pass_back(p + 2 * step, q + 2 * step, r + 2 * LANES, tap)
                        d += _pass_back(p + 3 * step, q + 3 * step, r + 3 * LANES, tap)
                    store(dws + index, load(dws + index) + ((a + b) + (c + d)))
        _write_rows(dx + start, left, x_height, x_width, dxs + padding * LANES, x_pitch)
    deinterleave(dw + (part * channels + first) * taps, taps, left, taps, dws)


def _parts(g: Geometry) -> int:
    """Into how many tasks to cut the batch, for each eight channels."""
    return min(g.x[0], ceil_div(256, g.x[1]))


def _launch(function: Kernel, g: Geometry, *tensors: Tensor) -> None:
    size, padding, dilation = g.weight[2], g.padding[0], g.dilation[0]
    columns = ceil_div(g.y[3], _RUN) * _RUN
    x_pitch = max(g.x[3] + padding, columns * g.stride[1] + size * dilation) * LANES
    y_pitch = columns * LANES
    function(
        ceil_div(g.x[1], LANES) * _parts(g),
        *(*tensors, *g.x, *g.y[2:], size, *g.stride, padding, dilation, x_pitch, y_pitch),
        _parts(g),
        scratch=2 * (size * size * LANES + g.x[2] * x_pitch) + g.y[2] * y_pitch,
    )


def forward(g: Geometry, x: Tensor, weight: Tensor) -> Tensor:
    y = empty(g.y)
    _launch(_forward, g, x, weight, y)
    return y


def gradients(g: Geometry, x: Tensor, weight: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
    """Those of the input and of the weight, which one pass gives together."""
    dx, dw = empty(g.x), empty([_parts(g), *g.weight])
    _launch(_backward, g, x, weight, dy, dx, dw)
    return dx, add_up(dw)
