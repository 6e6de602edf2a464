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

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from paddle import Tensor

from taskkit import runtime
from taskkit_plugins.vision.fast import simd
from taskkit_plugins.vision.fast.compiler import Floats, routine
from taskkit_plugins.vision.fast.layout import deinterleave, interleave
from taskkit_plugins.vision.fast.matrix import gemm
from taskkit_plugins.vision.fast.native import Kernel, Space, ceil_div, empty
from taskkit_plugins.vision.fast.onednn import Geometry
from taskkit_plugins.vision.fast.planes import add_up
from taskkit_plugins.vision.fast.processor import AMX, LANES
from taskkit_plugins.vision.fast.simd import inline, load, on_stack, splat, store

_BLOCK = 64  # channels
_SKEW = 16  # floats between the 36 matrices, or they would all fall in the same cache sets
_FILTER_PITCH = _BLOCK * _BLOCK + _SKEW
_FILTERS = 36 * _FILTER_PITCH
_TAPS, _BLOCK_OF_TAPS = 9 * LANES, 9 * LANES * _BLOCK
_NARROW = 6  # blocks of filters, at most
_NARROW_TILES, _WIDE_TILES = 48, 192  # to a slab


def _matrices(points):
    """B^T, G and A^T of the Toom-Cook algorithm that evaluates at `points` and at infinity."""
    others = [np.poly([q for q in points if q != p]) for p in points]
    bt = [[*polynomial[::-1], 0] for polynomial in others] + [np.poly(points)[::-1]]
    g = [[p**i / np.polyval(f, p) for i in range(3)] for p, f in zip(points, others, strict=True)]
    at = [[p**i for p in points] + [i == 3] for i in range(4)]
    return np.array(bt), np.array([*g, [0, 0, 1]]), np.array(at)


def _multiply(builder, matrix, vectors):
    """Unrolled, without the zeros. Rows for points of opposite sign share their two halves."""
    known = {}

    def weighted(row):
        if tuple(row) not in known:
            result = None
            for factor, vector in sorted(zip(row, vectors, strict=True), key=lambda t: t[0] != 1):
                if factor:
                    factors = ir.Constant(simd.FLOATS, [float(factor)] * LANES)
                    term = builder.fmul(vector, factors, flags=simd.FUSED)
                    result = builder.fadd(result, term, flags=simd.FUSED) if result else term
            known[tuple(row)] = result
        return known[tuple(row)]

    results = [None] * len(matrix)
    for i in range(len(matrix)):
        if len(matrix) == 6 and i in (1, 3):
            even, odd = (weighted((matrix[i] + sign * matrix[i + 1]) / 2) for sign in (1, -1))
            results[i : i + 2] = builder.fadd(even, odd), builder.fsub(even, odd)
        results[i] = results[i] or weighted(matrix[i])
    return results


def _sandwich(matrix):
    """Build `f(x, row_stride, column_stride, y, row_stride, column_stride)`: Y = M X M^T.

    X and Y are small matrices of vectors.
    """

    def lower(context, builder, signature, values):
        x, x_row, x_column, y, y_row, y_column = values
        span = range(len(matrix[0]))
        half = []
        for j in span:
            column = [simd.moved(builder, x, (i, x_row), (j, x_column)) for i in span]
            half.append(_multiply(builder, matrix, [simd.read(builder, at) for at in column]))
        for i, row in enumerate(zip(*half, strict=True)):
            for j, vector in enumerate(_multiply(builder, matrix, row)):
                simd.write(builder, simd.moved(builder, y, (i, y_row), (j, y_column)), vector)

    @intrinsic
    def apply(_, x, x_row, x_column, y, y_row, y_column):
        return types.void(*[simd.POINTER, types.int64, types.int64] * 2), lower

    return apply


_BT, _G, _AT = _matrices([0, 0.625, -0.625, 1.5, -1.5])  # these round less than 1 and 2 do
_from_input, _from_filter, _to_output = _sandwich(_BT), _sandwich(_G), _sandwich(_AT)
_from_output, _to_filter = _sandwich(_AT.T), _sandwich(_G.T)


def suits(g: Geometry) -> bool:
    plain = g.weight[2:] == (3, 3) and g.stride == g.padding == g.dilation == (1, 1)
    if not plain or g.x[2:] != g.y[2:] or g.groups > 1 or (g.bfloat16 and AMX):
        return False
    # With few tiles, transforming the filters costs more than it saves.
    return min(g.weight[:2]) >= 16 and g.x[0] * g.x[2] * g.x[3] >= 256


@routine
def _transform_filters(w: Floats, ins, outs, first_in, first_out, backwards, u: Floats):
    """U[36, in, out] for one block. Backwards, the filters turn round, and their ins are outs."""
    taps, step = on_stack(_TAPS), -LANES if backwards else LANES
    in_stride, out_stride = (9 * outs, 9) if backwards else (9, 9 * ins)
    for i in range(min(_BLOCK, ins - first_in)):
        for out in range(first_out, min(first_out + _BLOCK, outs), LANES):
            source = w + ((first_in + i) * in_stride + out * out_stride)
            interleave(source, out_stride, outs - out, 1, 9, taps, 0, LANES, 4 * in_stride)
            corner, target = taps + 8 * LANES * backwards, u + (i * _BLOCK + out - first_out)
            _from_filter(corner, 3 * step, step, target, 6 * _FILTER_PITCH, _FILTER_PITCH)


@routine
def _restore_filters(w: Floats, ins, outs, first_in, first_out, add, u: Floats):
    taps, more, count = (
        on_stack(_BLOCK_OF_TAPS),
        on_stack(_TAPS),
        min(_BLOCK, ins - first_in),
    )
    for out in range(first_out, min(first_out + _BLOCK, outs), LANES):
        target = w + (out * ins + first_in) * 9
        if add:
            interleave(target, 9 * ins, outs - out, 1, 9 * count, taps, 0, LANES, 2 * LANES)
        for i in range(count):
            source, own = u + (i * _BLOCK + out - first_out), taps + i * 9 * LANES
            _to_filter(
                source, 6 * _FILTER_PITCH, _FILTER_PITCH, more if add else own, 3 * LANES, LANES
            )
            for at in range(0, 9 * LANES * add, LANES):
                store(own + at, load(own + at) + load(more + at))
        deinterleave(target, 9 * ins, outs - out, 1, 9 * count, taps, 0, 4 * LANES)


@routine
def _transform_tiles(
    x: Floats, channels, height, width, first, start, end, halo, v: Floats, pitch, lines: Floats
):
    """V[36, tile, channel] for a block and a slab: of inputs if `halo` is 1, else of outputs."""
    down, across = (height + 3) // 4, (width + 3) // 4
    line, row = (4 * across + 2) * LANES, start
    while row < end:
        image, top = row // down, row % down * 4 - halo
        rows = min(end - row, down - row % down)
        low, high = max(top, 0), min(top + 4 * rows + 2 * halo, height)
        for i in range(4 * rows + 2 * halo):
            store(lines + i * line, splat(0))
            for at in range((width + halo) * LANES if low <= top + i < high else 0, line, LANES):
                store(lines + (i * line + at), splat(0))
        for c in range(first, min(first + _BLOCK, channels), LANES):
            planes = x + ((image * channels + c) * height + low) * width
            inside = lines + ((low - top) * line + halo * LANES)
            interleave(
                planes,
                height * width,
                channels - c,
                high - low,
                width,
                inside,
                line,
                LANES,
                LANES * height * width,
            )
            target = v + ((row - start) * across * _BLOCK + c - first)
            for i in range(rows):
                for j in range(across):
                    source = lines + 4 * (i * line + j * LANES)
                    if halo:
                        _from_input(source, line, LANES, target, 6 * pitch, pitch)
                    else:
                        _from_output(source, line, LANES, target, 6 * pitch, pitch)
                    target = target + _BLOCK
        row += rows


@routine
def _restore_tiles(
    y: Floats, channels, height, width, first, start, end, m: Floats, pitch, lines: Floats
):
    down, across = (height + 3) // 4, (width + 3) // 4
    line, row = 4 * across * LANES, start
    while row < end:
        image, top = row // down, row % down * 4
        rows = min(end - row, down - row % down)
        for c in range(first, min(first + _BLOCK, channels), LANES):
            source = m + ((row - start) * across * _BLOCK + c - first)
            for i in range(rows):
                for j in range(across):
                    target = lines + 4 * (i * line + j * LANES)
                    _to_output(source, 6 * pitch, pitch, target, line, LANES)
                    source = source + _BLOCK
            planes, count = (
                y + ((image * channels + c) * height + top) * width,
                min(4 * rows, height - top),
            )
            deinterleave(
                planes,
                height * width,
                channels - c,
                count,
                width,
                lines,
                line,
                LANES * height * width,
            )
        row += rows


@inline
def _lanes_for(channels):
    """A block's channels, rounded up to whole vectors. The spare lanes hold zeros."""
    return min(_BLOCK, -(-channels // LANES) * LANES)


@Kernel
def _prepare_filters(task, _: Floats, w: Floats, u: Floats, ins, outs, backwards):
    blocks = -(-ins // _BLOCK)
    first_in, first_out = task % blocks * _BLOCK, task // blocks * _BLOCK
    _transform_filters(w, ins, outs, first_in, first_out, backwards, u + task * _FILTERS)


@Kernel
def _prepare_tiles(
    task,
    lines: Floats,
    x: Floats,
    v: Floats,
    channels,
    height,
    width,
    start,
    end,
    step,
    halo,
    pitch,
):
    blocks = -(-channels // _BLOCK)
    block, skipped = task % blocks, task // blocks * step
    target = v + (block * 36 * pitch + skipped * ((width + 3) // 4) * _BLOCK)
    stop = min(end, start + skipped + step)
    _transform_tiles(
        x,
        channels,
        height,
        width,
        block * _BLOCK,
        start + skipped,
        stop,
        halo,
        target,
        pitch,
        lines,
    )


@Kernel
def _convolve_slab(
    task, m: Floats, x: Floats, u: Floats, y: Floats, ins, outs, height, width, rows, step, pitch
):
    start, end = task * step, min(rows, (task + 1) * step)
    tiles, size = (end - start) * ((width + 3) // 4), 36 * pitch
    lines = m + (1 + -(-ins // _BLOCK)) * size
    for out in range(0, outs, _BLOCK):
        for first in range(0, ins, _BLOCK):
            v = m + (1 + first // _BLOCK * (outs > _BLOCK)) * size  # kept only if needed again
            if out == 0:
                _transform_tiles(x, ins, height, width, first, start, end, 1, v, pitch, lines)
            n, k = _lanes_for(outs - out), min(_BLOCK, ins - first)
            for p in range(36):
                a, c = v + p * pitch, m + p * pitch
                gemm(tiles, n, k, a, _BLOCK, 0, u + p * _FILTER_PITCH, _BLOCK, 0, c, _BLOCK, first)
            u = u + _FILTERS
        _restore_tiles(y, outs, height, width, out, start, end, m, pitch, lines)


@Kernel
def _convolve_block(
    task, u: Floats, v: Floats, w: Floats, y: Floats, ins, outs, height, width, start, end, pitch,
    backwards,
):  # fmt: skip
    out, m, tiles = task * _BLOCK, u + _FILTERS, (end - start) * ((width + 3) // 4)
    for first in range(0, ins, _BLOCK):
        _transform_filters(w, ins, outs, first, out, backwards, u)
        n, k = _lanes_for(outs - out), min(_BLOCK, ins - first)
        for p in range(36):
            a, c = v + (first // _BLOCK * 36 + p) * pitch, m + p * pitch
            gemm(tiles, n, k, a, _BLOCK, 0, u + p * _FILTER_PITCH, _BLOCK, 0, c, _BLOCK, first)
    _restore_tiles(y, outs, height, width, out, start, end, m, pitch, m + 36 * pitch)


@Kernel
def _correlate_slabs(
    part, m: Floats, x: Floats, dy: Floats, dw: Floats, ins, outs, height, width, rows, step, pitch,
    parts,
):  # fmt: skip
    size, blocks = 36 * pitch, -(-ins // _BLOCK)
    sums = m + (1 + blocks) * size
    lines = sums + blocks * -(-outs // _BLOCK) * _FILTERS
    begin, stop = part * rows // parts, (part + 1) * rows // parts
    for start in range(begin, stop, step):
        end, u = min(stop, start + step), sums
        tiles = (end - start) * ((width + 3) // 4)
        for out in range(0, outs, _BLOCK):
            _transform_tiles(dy, outs, height, width, out, start, end, 0, m, pitch, lines)
            for first in range(0, ins, _BLOCK):
                v = m + (1 + first // _BLOCK * (outs > _BLOCK)) * size
                if out == 0:
                    _transform_tiles(x, ins, height, width, first, start, end, 1, v, pitch, lines)
                count, n = min(_BLOCK, ins - first), _lanes_for(outs - out)
                for p in range(36):
                    a, b, c = v + p * pitch, m + p * pitch, u + p * _FILTER_PITCH
                    gemm(count, n, tiles, a, _BLOCK, 1, b, _BLOCK, 0, c, _BLOCK, start > begin)
                if end == stop:
                    _restore_filters(dw + part * outs * ins * 9, ins, outs, first, out, 0, u)
                u = u + _FILTERS


@Kernel
def _correlate_block(
    task, u: Floats, v: Floats, m: Floats, dw: Floats, ins, outs, tiles, pitch, add
):
    blocks = -(-ins // _BLOCK)
    first, out = task % blocks * _BLOCK, task // blocks * _BLOCK
    count, n = min(_BLOCK, ins - first), _lanes_for(outs - out)
    for p in range(36):
        a, b = v + (task % blocks * 36 + p) * pitch, m + (task // blocks * 36 + p) * pitch
        gemm(count, n, tiles, a, _BLOCK, 1, b, _BLOCK, 0, u + p * _FILTER_PITCH, _BLOCK, 0)
    _restore_filters(dw, ins, outs, first, out, add, u)


@lru_cache(maxsize=1024)
class _Slabs:
    """How a convolution's `rows` of tiles are cut into slabs, each of `step` rows at most."""

    def __init__(self, g: Geometry) -> None:
        self.size, self.across = g.x[2:], ceil_div(g.x[3], 4)
        self.rows = g.x[0] * ceil_div(g.x[2], 4)
        self.blocks = ceil_div(g.x[1], _BLOCK) * ceil_div(g.y[1], _BLOCK)
        self.narrow = self.blocks <= _NARROW
        tiles = _NARROW_TILES if self.narrow else _WIDE_TILES
        self.step = ceil_div(self.rows, ceil_div(self.rows * self.across, tiles))
        self.pitch = self.step * self.across * _BLOCK + _SKEW
        self.lines = (4 * self.step + 2) * (4 * self.across + 2) * LANES
        self.spans = [(at, min(self.rows, at + self.step)) for at in range(0, self.rows, self.step)]

    def floats(self, channels: int) -> int:
        """The room that a slab's transforms take."""
        return ceil_div(channels, _BLOCK) * 36 * self.pitch

    def transformed(self, maps: Tensor, start: int, end: int, halo: int) -> Space:
        channels, step = maps.shape[1], ceil_div(_NARROW_TILES, self.across)
        tasks = ceil_div(channels, _BLOCK) * ceil_div(end - start, step)
        v, rest = Space([self.floats(channels)]), (start, end, step, halo, self.pitch)
        _prepare_tiles(tasks, maps, v, channels, *self.size, *rest, scratch=self.lines)
        return v


def _convolve(g: Geometry, x: Tensor, weight: Tensor, backwards: bool) -> Tensor:
    s, y = _Slabs(g), empty(g.x if backwards else g.y)
    ins, outs = x.shape[1], y.shape[1]
    shape, scratch = (ins, outs, *s.size), s.floats(_BLOCK) + s.lines
    if s.narrow:
        u, scratch = Space([s.blocks, _FILTERS]), scratch + s.floats(ins)
        _prepare_filters(s.blocks, weight, u, ins, outs, backwards)
        _convolve_slab(len(s.spans), x, u, y, *shape, s.rows, s.step, s.pitch, scratch=scratch)
        return y
    for span in s.spans:
        operands = s.transformed(x, *span, halo=1), weight, y, *shape, *span, s.pitch, backwards
        _convolve_block(ceil_div(outs, _BLOCK), *operands, scratch=scratch + _FILTERS)
    return y


def forward(g: Geometry, x: Tensor, weight: Tensor) -> Tensor:
    return _convolve(g, x, weight, backwards=False)


def input_gradient(g: Geometry, weight: Tensor, dy: Tensor) -> Tensor:
    return _convolve(g, dy, weight, backwards=True)


def weight_gradient(g: Geometry, x: Tensor, dy: Tensor) -> Tensor:
    s, (outs, ins) = _Slabs(g), g.weight[:2]
    if s.narrow:
        parts = min(len(s.spans), runtime.threads())
        sums, sizes = (
            Space([parts, *g.weight]),
            (ins, outs, *s.size, s.rows, s.step, s.pitch, parts),
        )
        scratch = s.floats(_BLOCK + ins) + s.blocks * _FILTERS + s.lines
        _correlate_slabs(parts, x, dy, sums, *sizes, scratch=scratch)
        return add_up(sums)
    dw = empty(g.weight)
    for start, end in s.spans:
        v, m = s.transformed(x, start, end, halo=1), s.transformed(dy, start, end, halo=0)
        sizes = ins, outs, (end - start) * s.across, s.pitch, start > 0
        _correlate_block(s.blocks, v, m, dw, *sizes, scratch=_FILTERS)
    return dw
