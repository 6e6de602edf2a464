"""The matrix product that kernels call, on one thread.

Their matrices are small, and a BLAS spends much of its time on those in copying both operands.
This copies at most the right one, into panels, and keeps a tile of the result in registers.
"""

# numba infers the types in compiled code.
# mypy: allow-untyped-defs, allow-incomplete-defs

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from taskkit_plugins.vision.fast import simd
from taskkit_plugins.vision.fast.compiler import Floats, routine
from taskkit_plugins.vision.fast.layout import interleave
from taskkit_plugins.vision.fast.processor import BFLOAT16, LANES
from taskkit_plugins.vision.fast.simd import (
    FLOATS,
    POINTER,
    inline,
    load,
    moved,
    narrowed,
    on_stack,
    paired,
    prefetch,
    splat,
    store,
    take,
)

_ROWS, _VECTORS = 6, LANES // 4  # a tile: 24 of AVX-512's 32 registers, or 12 of AVX2's 16
_PANEL = _VECTORS * LANES
_DEPTH = 384  # terms summed at a time
_PANELS = 1 << 16  # floats, which stay in the second-level cache
_STRIP = _DEPTH * LANES
_NEAR = 64  # floats between rows that can be read in place without crowding a cache set


def _emit_tile(builder, rows, vectors, pairs, values):
    m, n, k, a, a_row, a_step, b, b_step, c, c_row, add = values
    word = m.type
    # An odd row count is rounded up, and the spare row repeats the one before it.
    order = [word(i) for i in range(rows - 1)]
    order.append(builder.select(builder.icmp_signed("<", m, word(rows)), order[-1], word(rows - 1)))
    lefts = [builder.gep(a, [builder.mul(i, a_row)]) for i in order]
    cells = [(i, j) for i in range(rows) for j in range(vectors)]
    places = {
        (i, j): builder.gep(c, [builder.add(builder.mul(order[i], c_row), word(j * LANES))])
        for i, j in cells
    }
    sums = {cell: cgutils.alloca_once_value(builder, FLOATS(None)) for cell in cells}
    for place in places.values():  # the next tile's
        simd.fetch(builder, builder.gep(place, [word(_PANEL)]))
    with cgutils.for_range(builder, k) as loop:
        row, at = builder.gep(b, [builder.mul(loop.index, b_step)]), builder.mul(loop.index, a_step)
        rights = [simd.read(builder, moved(builder, row, (j, word(LANES)))) for j in range(vectors)]
        for i in range(rows):
            left = simd.spread(builder, builder.load(builder.gep(lefts[i], [at])))
            for j, right in enumerate(rights):
                old = builder.load(sums[i, j])
                if pairs:
                    new = simd.add_pair_products(builder, old, left, right)
                else:
                    new = builder.fadd(
                        old, builder.fmul(left, right, flags=simd.FUSED), flags=simd.FUSED
                    )
                builder.store(new, sums[i, j])
    rest = builder.sub(n, word((vectors - 1) * LANES))
    with builder.if_then(builder.icmp_signed("!=", add, word(0))):
        for (i, j), place in places.items():
            last = j == vectors - 1
            old = (
                simd.read_some(builder, place, rest, FLOATS(None))
                if last
                else simd.read(builder, place)
            )
            builder.store(builder.fadd(builder.load(sums[i, j]), old), sums[i, j])
    for (i, j), place in places.items():
        if j == vectors - 1:
            simd.write_some(builder, place, rest, builder.load(sums[i, j]))
        else:
            simd.write(builder, place, builder.load(sums[i, j]))


def _tiles(pairs):
    """Build the product for one tile of m x n, with code for each size that an edge may have."""

    def lower(context, builder, signature, values):
        m, n = values[:2]
        shape = builder.add(
            builder.mul(builder.sdiv(builder.sub(m, m.type(1)), m.type(2)), m.type(_VECTORS)),
            builder.sdiv(builder.sub(n, n.type(1)), n.type(LANES)),
        )
        done = builder.append_basic_block()
        choice = builder.switch(shape, done)
        for number in range(_ROWS // 2 * _VECTORS):
            choice.add_case(ir.IntType(64)(number), block := builder.append_basic_block())
            builder.position_at_end(block)
            _emit_tile(builder, number // _VECTORS * 2 + 2, number % _VECTORS + 1, pairs, values)
            builder.branch(done)
        builder.position_at_end(done)

    @intrinsic
    def tile(_, m, n, k, a, a_row, a_step, b, b_step, c, c_row, add):
        whole = types.int64
        kinds = *[whole] * 3, POINTER, whole, whole, POINTER, whole, POINTER, whole, whole
        return types.void(*kinds), lower

    return tile


_tile, _tile_of_pairs = _tiles(pairs=False), _tiles(pairs=True)


@routine
def _pack(n, k, b: Floats, stride, flipped, panels: Floats, pitch):
    """Copy B[k, n] into panels of [k, _PANEL], `pitch` apart."""
    if flipped:
        for j in range(0, n, LANES):
            target = panels + (j // _PANEL * pitch + j % _PANEL)
            interleave(b + j * stride, stride, n - j, 1, k, target, 0, _PANEL, LANES * stride)
    else:
        for i in range(k):
            for j in range(0, n, LANES):
                target = panels + (j // _PANEL * pitch + i * _PANEL + j % _PANEL)
                prefetch(b + ((i + 4) * stride + j))
                store(target, take(b + (i * stride + j), n - j, 0))


@routine
def gemm(m, n, k, a: Floats, a_stride, a_flipped, b: Floats, b_stride, b_flipped, c: Floats,
         c_stride, add):  # fmt: skip
    """C[m, n] = A[m, k] B[k, n], plus C if `add`. A flipped matrix is stored transposed."""
    panels, strip = on_stack(_PANELS), on_stack(_STRIP)
    in_place = not b_flipped and b_stride <= _NEAR and n % LANES == 0
    depth = -(k // (-k // _DEPTH))
    span = _PANELS // (depth * _PANEL) * _PANEL
    for first in range(0, k, depth):
        terms = min(depth, k - first)
        for start in range(0, n, span):
            columns = min(span, n - start)
            right = b + (start * b_stride + first if b_flipped else first * b_stride + start)
            pitch, b_step = _PANEL, b_stride
            if not in_place:
                _pack(columns, terms, right, b_stride, b_flipped, panels, terms * _PANEL)
                right, pitch, b_step = panels, terms * _PANEL, _PANEL
            for i in range(0, m, _ROWS):
                rows = min(_ROWS, m - i)
                left, a_row, a_step = a + (i * a_stride + first), a_stride, 1
                if a_flipped:
                    left, a_row, a_step = a + (first * a_stride + i), 1, a_stride
                    if a_stride > _NEAR and columns > 2 * _PANEL:
                        for term in range(terms):
                            store(strip + term * LANES, take(left + term * a_stride, rows, 0))
                        left, a_step = strip, LANES
                for j in range(0, columns, _PANEL):
                    _tile(
                        rows, min(_PANEL, columns - j), terms, left, a_row, a_step,
                        right + j // _PANEL * pitch, b_step, c + (i * c_stride + start + j),
                        c_stride, add or first > 0,
                    )  # fmt: skip


@routine
def _gemm_of_pairs(m, n, k, a: Floats, a_stride, a_flipped, b: Floats, b_stride, b_flipped,
                   c: Floats, c_stride, add):  # fmt: skip
    """`gemm` with the factors rounded to bfloat16. A lane holds two successive terms."""
    panels, strip = on_stack(_PANELS), on_stack(_STRIP)
    depth = -(k // (-k // _DEPTH))
    span = _PANELS // (depth * _PANEL) * _PANEL
    for first in range(0, k, depth):
        terms = min(depth, k - first)
        for start in range(0, n, span):
            columns = min(span, n - start)
            right = b + (start * b_stride + first if b_flipped else first * b_stride + start)
            _pack(columns, terms, right, b_stride, b_flipped, panels, terms * _PANEL)
            for j in range(0, columns, LANES):
                p = panels + (j // _PANEL * terms * _PANEL + j % _PANEL)
                for term in range(0, terms, 2):
                    second = load(p + (term + 1) * _PANEL) if term + 1 < terms else splat(0)
                    store(p + term // 2 * _PANEL, paired(load(p + term * _PANEL), second))
            for i in range(0, m, _ROWS):
                rows = min(_ROWS, m - i)
                if a_flipped:
                    for term in range(0, terms, 2):
                        p = a + ((first + term) * a_stride + i)
                        second = take(p + a_stride, rows if term + 1 < terms else 0, 0)
                        store(strip + term // 2 * LANES, paired(take(p, rows, 0), second))
                else:
                    for row in range(rows):
                        for term in range(0, terms, 2 * LANES):
                            p, rest = a + ((i + row) * a_stride + first + term), terms - term
                            both = narrowed(take(p, rest, 0), take(p + LANES, rest - LANES, 0))
                            store(strip + (row * _DEPTH + term // 2), both)
                for j in range(0, columns, _PANEL):
                    _tile_of_pairs(
                        rows, min(_PANEL, columns - j), (terms + 1) // 2, strip,
                        1 if a_flipped else _DEPTH, LANES if a_flipped else 1, panels + j * terms,
                        _PANEL, c + (i * c_stride + start + j), c_stride, add or first > 0,
                    )  # fmt: skip


_gemm_in_bfloat16 = _gemm_of_pairs if BFLOAT16 else gemm


@inline
def product(half, m, n, k, a, a_stride, a_flipped, b, b_stride, b_flipped, c, c_stride, add):
    """`gemm`, in bfloat16 if `half`."""
    if half:
        _gemm_in_bfloat16(m, n, k, a, a_stride, a_flipped, b, b_stride, b_flipped, c, c_stride, add)
    else:
        gemm(m, n, k, a, a_stride, a_flipped, b, b_stride, b_flipped, c, c_stride, add)
