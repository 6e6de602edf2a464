"""Takes filters and tiles of maps to the 6x6 form that `winograd.py` multiplies, and back."""

# numba infers the types in compiled code.
# mypy: allow-untyped-defs, allow-incomplete-defs

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from taskkit_plugins.vision.fast import simd
from taskkit_plugins.vision.fast.compiler import Floats, routine
from taskkit_plugins.vision.fast.layout import deinterleave, interleave
from taskkit_plugins.vision.fast.processor import LANES
from taskkit_plugins.vision.fast.simd import load, on_stack, splat, store

BLOCK = 64  # channels
SKEW = 16  # floats between the 36 matrices, or they would all fall in the same cache sets
FILTER_PITCH = BLOCK * BLOCK + SKEW
_TAPS, _BLOCK_OF_TAPS = 9 * LANES, 9 * LANES * BLOCK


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


@routine
def transform_filters(w: Floats, ins, outs, first_in, first_out, backwards, u: Floats):
    """U[36, in, out] for one block. Backwards, the filters turn round, and their ins are outs."""
    taps, step = on_stack(_TAPS), -LANES if backwards else LANES
    in_stride, out_stride = (9 * outs, 9) if backwards else (9, 9 * ins)
    for i in range(min(BLOCK, ins - first_in)):
        for out in range(first_out, min(first_out + BLOCK, outs), LANES):
            source = w + ((first_in + i) * in_stride + out * out_stride)
            interleave(source, out_stride, outs - out, 1, 9, taps, 0, LANES, 4 * in_stride)
            corner, target = taps + 8 * LANES * backwards, u + (i * BLOCK + out - first_out)
            _from_filter(corner, 3 * step, step, target, 6 * FILTER_PITCH, FILTER_PITCH)


@routine
def restore_filters(w: Floats, ins, outs, first_in, first_out, add, u: Floats):
    taps, more = on_stack(_BLOCK_OF_TAPS), on_stack(_TAPS)
    count = min(BLOCK, ins - first_in)
    for out in range(first_out, min(first_out + BLOCK, outs), LANES):
        target = w + (out * ins + first_in) * 9
        if add:
            interleave(target, 9 * ins, outs - out, 1, 9 * count, taps, 0, LANES, 2 * LANES)
        for i in range(count):
            source, own = u + (i * BLOCK + out - first_out), taps + i * 9 * LANES
            _to_filter(
                source, 6 * FILTER_PITCH, FILTER_PITCH, more if add else own, 3 * LANES, LANES
            )
            for at in range(0, 9 * LANES * add, LANES):
                store(own + at, load(own + at) + load(more + at))
        deinterleave(target, 9 * ins, outs - out, 1, 9 * count, taps, 0, 4 * LANES)


@routine
def transform_tiles(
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
        for c in range(first, min(first + BLOCK, channels), LANES):
            planes = x + ((image * channels + c) * height + low) * width
            inside = lines + ((low - top) * line + halo * LANES)
            interleave(planes, height * width, channels - c, high - low, width, inside, line,
                       LANES, LANES * height * width)  # fmt: skip
            target = v + ((row - start) * across * BLOCK + c - first)
            for i in range(rows):
                for j in range(across):
                    source = lines + 4 * (i * line + j * LANES)
                    if halo:
                        _from_input(source, line, LANES, target, 6 * pitch, pitch)
                    else:
                        _from_output(source, line, LANES, target, 6 * pitch, pitch)
                    target = target + BLOCK
        row += rows


@routine
def restore_tiles(
    y: Floats, channels, height, width, first, start, end, m: Floats, pitch, lines: Floats
):
    down, across = (height + 3) // 4, (width + 3) // 4
    line, row = 4 * across * LANES, start
    while row < end:
        image, top = row // down, row % down * 4
        rows = min(end - row, down - row % down)
        for c in range(first, min(first + BLOCK, channels), LANES):
            source = m + ((row - start) * across * BLOCK + c - first)
            for i in range(rows):
                for j in range(across):
                    target = lines + 4 * (i * line + j * LANES)
                    _to_output(source, 6 * pitch, pitch, target, line, LANES)
                    source = source + BLOCK
            planes = y + ((image * channels + c) * height + top) * width
            count = min(4 * rows, height - top)
            ahead = LANES * height * width
            deinterleave(planes, height * width, channels - c, count, width, lines, line, ahead)
        row += rows
