"""Depthwise convolution, with a channel in each lane of a vector.

A task interleaves a band of rows into scratch space, which stays in cache, with zeros to the left
and right. Rows of padding are skipped instead: on a text line they are most of the window.
"""

# numba infers the types in compiled code.
# mypy: allow-untyped-defs, allow-incomplete-defs

from functools import lru_cache

from paddle import Tensor

from taskkit_plugins.vision.fast.compiler import Floats
from taskkit_plugins.vision.fast.layout import deinterleave, interleave
from taskkit_plugins.vision.fast.native import Kernel, Space, ceil_div, empty
from taskkit_plugins.vision.fast.onednn import Geometry
from taskkit_plugins.vision.fast.planes import add_up
from taskkit_plugins.vision.fast.processor import LANES
from taskkit_plugins.vision.fast.simd import clear, load, splat, store

_RUN = 8  # output pixels computed together, to hide the latency of each one's sum
_BAND = 1 << 15  # floats of input at a time, beside the window's height


def suits(g: Geometry) -> bool:
    reach = [d * (k - 1) for d, k in zip(g.dilation, g.weight[2:], strict=True)]
    square = g.dilation[0] == g.dilation[1]
    return square and g.groups == g.x[1] == g.y[1] > 1 and g.padding[1] <= reach[1]


@Kernel
def _slide(
    task, taps: Floats, x: Floats, w: Floats, y: Floats, channels, x_height, x_width, y_height,
    y_width, tall, broad, down, across, top, left, dilation, pitch, band, units, parts, backwards,
):  # fmt: skip
    """Backwards, the window turns round, and slides by one over `x` spread out by the strides."""
    first, part, bands = task // parts * LANES, task % parts, -(-y_height // band)
    some, area, y_pitch = channels - first, tall * broad, -(-y_width // _RUN) * _RUN * LANES
    ys = taps + area * LANES
    xs = ys + band * y_pitch
    x_next = (channels * x_height if bands == 1 else band * x_height // y_height) * x_width
    y_next = (channels * y_height if bands == 1 else band) * y_width
    rise, spread, fall, step = (
        (down, across, 1, LANES) if backwards else (1, 1, down, across * LANES)
    )
    way = -LANES if backwards else LANES
    interleave(
        w + first * area, area, some, 1, area, taps + (area - 1) * LANES * backwards, 0, way, 0
    )
    clear(xs, min(x_height, band * fall + tall * dilation) * pitch)
    for unit in range(part * units // parts, (part + 1) * units // parts):
        plane, start = unit // bands * channels + first, unit % bands * band
        end = min(y_height, start + band)
        low = max(0, (start * fall - top) // rise)
        high = min(x_height, ((end - 1) * fall - top + (tall - 1) * dilation) // rise + 1)
        source, target = x + (plane * x_height + low) * x_width, xs + left * LANES
        interleave(
            source,
            x_height * x_width,
            some,
            high - low,
            x_width,
            target,
            pitch,
            spread * LANES,
            x_next,
        )
        for row in range(start, end):
            for column in range(0, y_width, _RUN):
                a = b = c = d = e = f = g = h = splat(0)
                for i in range(tall):
                    at = row * fall + i * dilation - top
                    if rise > 1:
                        at = -1 if at % rise else at // rise
                    if not 0 <= at < x_height:
                        continue
                    p = xs + ((at - low) * pitch + column * step)
                    for j in range(broad):
                        tap, q = load(taps + (i * broad + j) * LANES), p + 4 * step
                        a, b = a + tap * load(p), b + tap * load(p + step)
                        c, d = c + tap * load(p + 2 * step), d + tap * load(p + 3 * step)
                        e, f = e + tap * load(q), f + tap * load(q + step)
                        g, h = g + tap * load(q + 2 * step), h + tap * load(q + 3 * step)
                        p = p + dilation * LANES
                q = ys + ((row - start) * y_pitch + column * LANES)
                store(q, a), store(q + LANES, b), store(q + 2 * LANES, c), store(q + 3 * LANES, d)
                q = q + 4 * LANES
                store(q, e), store(q + LANES, f), store(q + 2 * LANES, g), store(q + 3 * LANES, h)
        target = y + (plane * y_height + start) * y_width
        deinterleave(target, y_height * y_width, some, end - start, y_width, ys, y_pitch, y_next)


@Kernel
def _correlate(
    task, taps: Floats, x: Floats, dw: Floats, dy: Floats, channels, x_height, x_width, y_height,
    y_width, tall, broad, down, across, top, left, dilation, pitch, band, units, parts,
):  # fmt: skip
    first, part, bands = task // parts * LANES, task % parts, -(-y_height // band)
    some, area, y_pitch = channels - first, tall * broad, -(-y_width // _RUN) * _RUN * LANES
    ys, step = taps + area * LANES, across * LANES
    xs = ys + band * y_pitch
    x_next = (channels * x_height if bands == 1 else band * x_height // y_height) * x_width
    y_next = (channels * y_height if bands == 1 else band) * y_width
    clear(
        taps, area * LANES + band * y_pitch + min(x_height, band * down + tall * dilation) * pitch
    )
    for unit in range(part * units // parts, (part + 1) * units // parts):
        plane, start = unit // bands * channels + first, unit % bands * band
        end = min(y_height, start + band)
        low = max(0, start * down - top)
        high = min(x_height, (end - 1) * down - top + (tall - 1) * dilation + 1)
        source, target = x + (plane * x_height + low) * x_width, xs + left * LANES
        interleave(
            source, x_height * x_width, some, high - low, x_width, target, pitch, LANES, x_next
        )
        source = dy + (plane * y_height + start) * y_width
        interleave(
            source, y_height * y_width, some, end - start, y_width, ys, y_pitch, LANES, y_next
        )
        for row in range(start, end):
            for column in range(0, y_width, _RUN):
                q = ys + ((row - start) * y_pitch + column * LANES)
                a, b, c, d = load(q), load(q + LANES), load(q + 2 * LANES), load(q + 3 * LANES)
                q = q + 4 * LANES
                e, f, g, h = load(q), load(q + LANES), load(q + 2 * LANES), load(q + 3 * LANES)
                for i in range(tall):
                    at = row * down + i * dilation - top
                    if not 0 <= at < x_height:
                        continue
                    p = xs + ((at - low) * pitch + column * step)
                    for j in range(broad):
                        tap, q = taps + (i * broad + j) * LANES, p + 4 * step
                        one = a * load(p) + b * load(p + step) + c * load(p + 2 * step)
                        two = e * load(q) + f * load(q + step) + g * load(q + 2 * step)
                        one, two = one + d * load(p + 3 * step), two + h * load(q + 3 * step)
                        store(tap, load(tap) + (one + two))
                        p = p + dilation * LANES
    deinterleave(dw + (part * channels + first) * area, area, some, 1, area, taps, 0, 0)


@lru_cache(maxsize=1024)
def _plan(g: Geometry, backwards: bool = False) -> tuple[int, tuple[int, ...], int]:
    """The number of tasks, the sizes that the kernels take, and the scratch space."""
    (tall, broad), (top, left), dilation = g.weight[2:], g.padding, g.dilation[0]
    x, y, (fall, step), spread = g.x, g.y, g.stride, 1
    if backwards:
        x, y, fall, step, spread = y, x, 1, 1, step
        top, left = (tall - 1) * dilation - top, (broad - 1) * dilation - left
    columns = ceil_div(y[3], _RUN) * _RUN
    pitch = max(left + x[3] * spread, columns * step + broad * dilation) * LANES
    band = min(y[2], max(tall * dilation, _BAND // (pitch * fall)))
    units, groups = x[0] * ceil_div(y[2], band), ceil_div(x[1], LANES)
    parts = min(units, ceil_div(32, groups))
    sizes = *x[1:], *y[2:], tall, broad, *g.stride, top, left, dilation, pitch, band, units, parts
    rows = min(x[2], band * fall + tall * dilation)
    return groups * parts, sizes, (tall * broad + band * columns) * LANES + rows * pitch


def _convolve(g: Geometry, x: Tensor, weight: Tensor, backwards: bool) -> Tensor:
    (tasks, sizes, scratch), y = _plan(g, backwards), empty(g.x if backwards else g.y)
    _slide(tasks, x, weight, y, *sizes, backwards, scratch=scratch)
    return y


def forward(g: Geometry, x: Tensor, weight: Tensor) -> Tensor:
    return _convolve(g, x, weight, backwards=False)


def input_gradient(g: Geometry, weight: Tensor, dy: Tensor) -> Tensor:
    return _convolve(g, dy, weight, backwards=True)


def weight_gradient(g: Geometry, x: Tensor, dy: Tensor) -> Tensor:
    tasks, sizes, scratch = _plan(g)
    dw = Space([sizes[-1], *g.weight])
    _correlate(tasks, x, dw, dy, *sizes, scratch=scratch)
    return add_up(dw)
