"""3x3 convolution in a quarter of the multiplications: F(4x4, 3x3) of Lavin and Gray (2016).

Each 6x6 tile of the input and each filter is transformed. There the convolution is 36 independent
matrix products, [tiles, in] x [in, out], whose results transform back into 4x4 tiles of the output.
It is done in slabs, each of some rows of tiles, and in blocks of channels, to stay in cache.

A narrow layer's filters are transformed once, and a task takes a slab from input to output. A wide
layer's would not fit the cache, so its slab is transformed first, and a task takes some filters.
"""

# numba infers the types in compiled code.
# mypy: allow-untyped-defs, allow-incomplete-defs

from functools import lru_cache

from paddle import Tensor

from taskkit import runtime
from taskkit_plugins.vision.fast.compiler import Floats
from taskkit_plugins.vision.fast.matrix import gemm
from taskkit_plugins.vision.fast.native import Kernel, Space, ceil_div, empty
from taskkit_plugins.vision.fast.onednn import Geometry
from taskkit_plugins.vision.fast.planes import add_up
from taskkit_plugins.vision.fast.processor import AMX, LANES
from taskkit_plugins.vision.fast.simd import inline
from taskkit_plugins.vision.fast.winograd_transforms import (
    BLOCK,
    FILTER_PITCH,
    SKEW,
    restore_filters,
    restore_tiles,
    transform_filters,
    transform_tiles,
)

_FILTERS = 36 * FILTER_PITCH
_NARROW = 6  # blocks of filters, at most
_NARROW_TILES, _WIDE_TILES = 48, 192  # to a slab


def suits(g: Geometry) -> bool:
    plain = g.weight[2:] == (3, 3) and g.stride == g.padding == g.dilation == (1, 1)
    if not plain or g.x[2:] != g.y[2:] or g.groups > 1 or (g.bfloat16 and AMX):
        return False
    # With few tiles, transforming the filters costs more than it saves.
    return min(g.weight[:2]) >= 16 and g.x[0] * g.x[2] * g.x[3] >= 256


@inline
def _lanes_for(channels):
    """A block's channels, rounded up to whole vectors. The spare lanes hold zeros."""
    return min(BLOCK, -(-channels // LANES) * LANES)


@Kernel
def _prepare_filters(task, _: Floats, w: Floats, u: Floats, ins, outs, backwards):
    blocks = -(-ins // BLOCK)
    first_in, first_out = task % blocks * BLOCK, task // blocks * BLOCK
    transform_filters(w, ins, outs, first_in, first_out, backwards, u + task * _FILTERS)


@Kernel
def _prepare_tiles(
    task, lines: Floats, x: Floats, v: Floats, channels, height, width, start, end, step, halo,
    pitch,
):  # fmt: skip
    blocks = -(-channels // BLOCK)
    block, skipped = task % blocks, task // blocks * step
    target = v + (block * 36 * pitch + skipped * ((width + 3) // 4) * BLOCK)
    first, begin, stop = block * BLOCK, start + skipped, min(end, start + skipped + step)
    transform_tiles(x, channels, height, width, first, begin, stop, halo, target, pitch, lines)


@Kernel
def _convolve_slab(
    task, m: Floats, x: Floats, u: Floats, y: Floats, ins, outs, height, width, rows, step, pitch
):
    start, end = task * step, min(rows, (task + 1) * step)
    tiles, size = (end - start) * ((width + 3) // 4), 36 * pitch
    lines = m + (1 + -(-ins // BLOCK)) * size
    for out in range(0, outs, BLOCK):
        for first in range(0, ins, BLOCK):
            v = m + (1 + first // BLOCK * (outs > BLOCK)) * size  # kept only if needed again
            if out == 0:
                transform_tiles(x, ins, height, width, first, start, end, 1, v, pitch, lines)
            n, k = _lanes_for(outs - out), min(BLOCK, ins - first)
            for p in range(36):
                a, c = v + p * pitch, m + p * pitch
                gemm(tiles, n, k, a, BLOCK, 0, u + p * FILTER_PITCH, BLOCK, 0, c, BLOCK, first)
            u = u + _FILTERS
        restore_tiles(y, outs, height, width, out, start, end, m, pitch, lines)


@Kernel
def _convolve_block(
    task, u: Floats, v: Floats, w: Floats, y: Floats, ins, outs, height, width, start, end, pitch,
    backwards,
):  # fmt: skip
    out, m, tiles = task * BLOCK, u + _FILTERS, (end - start) * ((width + 3) // 4)
    for first in range(0, ins, BLOCK):
        transform_filters(w, ins, outs, first, out, backwards, u)
        n, k = _lanes_for(outs - out), min(BLOCK, ins - first)
        for p in range(36):
            a, c = v + (first // BLOCK * 36 + p) * pitch, m + p * pitch
            gemm(tiles, n, k, a, BLOCK, 0, u + p * FILTER_PITCH, BLOCK, 0, c, BLOCK, first)
    restore_tiles(y, outs, height, width, out, start, end, m, pitch, m + 36 * pitch)


@Kernel
def _correlate_slabs(
    part, m: Floats, x: Floats, dy: Floats, dw: Floats, ins, outs, height, width, rows, step, pitch,
    parts,
):  # fmt: skip
    size, blocks = 36 * pitch, -(-ins // BLOCK)
    sums = m + (1 + blocks) * size
    lines = sums + blocks * -(-outs // BLOCK) * _FILTERS
    begin, stop = part * rows // parts, (part + 1) * rows // parts
    for start in range(begin, stop, step):
        end, u = min(stop, start + step), sums
        tiles = (end - start) * ((width + 3) // 4)
        for out in range(0, outs, BLOCK):
            transform_tiles(dy, outs, height, width, out, start, end, 0, m, pitch, lines)
            for first in range(0, ins, BLOCK):
                v = m + (1 + first // BLOCK * (outs > BLOCK)) * size
                if out == 0:
                    transform_tiles(x, ins, height, width, first, start, end, 1, v, pitch, lines)
                count, n = min(BLOCK, ins - first), _lanes_for(outs - out)
                for p in range(36):
                    a, b, c = v + p * pitch, m + p * pitch, u + p * FILTER_PITCH
                    gemm(count, n, tiles, a, BLOCK, 1, b, BLOCK, 0, c, BLOCK, start > begin)
                if end == stop:
                    restore_filters(dw + part * outs * ins * 9, ins, outs, first, out, 0, u)
                u = u + _FILTERS


@Kernel
def _correlate_block(
    task, u: Floats, v: Floats, m: Floats, dw: Floats, ins, outs, tiles, pitch, add
):
    blocks = -(-ins // BLOCK)
    first, out = task % blocks * BLOCK, task // blocks * BLOCK
    count, n = min(BLOCK, ins - first), _lanes_for(outs - out)
    for p in range(36):
        a, b = v + (task % blocks * 36 + p) * pitch, m + (task // blocks * 36 + p) * pitch
        gemm(count, n, tiles, a, BLOCK, 1, b, BLOCK, 0, u + p * FILTER_PITCH, BLOCK, 0)
    restore_filters(dw, ins, outs, first, out, add, u)


@lru_cache(maxsize=1024)
class _Slabs:
    """How a convolution's `rows` of tiles are cut into slabs, each of `step` rows at most."""

    def __init__(self, g: Geometry) -> None:
        self.size, self.across = g.x[2:], ceil_div(g.x[3], 4)
        self.rows = g.x[0] * ceil_div(g.x[2], 4)
        self.blocks = ceil_div(g.x[1], BLOCK) * ceil_div(g.y[1], BLOCK)
        self.narrow = self.blocks <= _NARROW
        tiles = _NARROW_TILES if self.narrow else _WIDE_TILES
        self.step = ceil_div(self.rows, ceil_div(self.rows * self.across, tiles))
        self.pitch = self.step * self.across * BLOCK + SKEW
        self.lines = (4 * self.step + 2) * (4 * self.across + 2) * LANES
        self.spans = [(at, min(self.rows, at + self.step)) for at in range(0, self.rows, self.step)]

    def floats(self, channels: int) -> int:
        """The room that a slab's transforms take."""
        return ceil_div(channels, BLOCK) * 36 * self.pitch

    def transformed(self, maps: Tensor, start: int, end: int, halo: int) -> Space:
        channels, step = maps.shape[1], ceil_div(_NARROW_TILES, self.across)
        tasks = ceil_div(channels, BLOCK) * ceil_div(end - start, step)
        v, rest = Space([self.floats(channels)]), (start, end, step, halo, self.pitch)
        _prepare_tiles(tasks, maps, v, channels, *self.size, *rest, scratch=self.lines)
        return v


def _convolve(g: Geometry, x: Tensor, weight: Tensor, backwards: bool) -> Tensor:
    s, y = _Slabs(g), empty(g.x if backwards else g.y)
    ins, outs = x.shape[1], y.shape[1]
    shape, scratch = (ins, outs, *s.size), s.floats(BLOCK) + s.lines
    if s.narrow:
        u, scratch = Space([s.blocks, _FILTERS]), scratch + s.floats(ins)
        _prepare_filters(s.blocks, weight, u, ins, outs, backwards)
        _convolve_slab(len(s.spans), x, u, y, *shape, s.rows, s.step, s.pitch, scratch=scratch)
        return y
    for span in s.spans:
        operands = s.transformed(x, *span, halo=1), weight, y, *shape, *span, s.pitch, backwards
        _convolve_block(ceil_div(outs, BLOCK), *operands, scratch=scratch + _FILTERS)
    return y


def forward(g: Geometry, x: Tensor, weight: Tensor) -> Tensor:
    return _convolve(g, x, weight, backwards=False)


def input_gradient(g: Geometry, weight: Tensor, dy: Tensor) -> Tensor:
    return _convolve(g, dy, weight, backwards=True)


def weight_gradient(g: Geometry, x: Tensor, dy: Tensor) -> Tensor:
    s, (outs, ins) = _Slabs(g), g.weight[:2]
    if s.narrow:
        parts = min(len(s.spans), runtime.threads())
        sums = Space([parts, *g.weight])
        sizes = ins, outs, *s.size, s.rows, s.step, s.pitch, parts
        scratch = s.floats(BLOCK + ins) + s.blocks * _FILTERS + s.lines
        _correlate_slabs(parts, x, dy, sums, *sizes, scratch=scratch)
        return add_up(sums)
    dw = empty(g.weight)
    for start, end in s.spans:
        v, m = s.transformed(x, start, end, halo=1), s.transformed(dy, start, end, halo=0)
        sizes = ins, outs, (end - start) * s.across, s.pitch, start > 0
        _correlate_block(s.blocks, v, m, dw, *sizes, scratch=_FILTERS)
    return dw
