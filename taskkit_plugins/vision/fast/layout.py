"""Copies between NCHW planes and vectors that hold one pixel of several channels."""

# numba infers the types in compiled code.
# mypy: allow-untyped-defs, allow-incomplete-defs

from numba import types
from numba.extending import intrinsic

from taskkit_plugins.vision.fast.compiler import Floats, routine
from taskkit_plugins.vision.fast.processor import LANES
from taskkit_plugins.vision.fast.simd import (
    POINTER,
    load,
    moved,
    on_stack,
    prefetch,
    put,
    read,
    shuffled,
    splat,
    store,
    take,
    write,
)

_SQUARE = LANES * LANES


@intrinsic
def _transpose(_, source, source_stride, target, target_stride):
    def lower(context, builder, signature, values):
        rows = [read(builder, moved(builder, values[0], (i, values[1]))) for i in range(LANES)]
        step = LANES // 2
        while step:  # swap the blocks off the diagonal, then those within each block
            low = [lane + (LANES - step) * bool(lane & step) for lane in range(LANES)]
            high = [lane + step for lane in low]
            rows = [
                shuffled(builder, rows[i & ~step], rows[i | step], high if i & step else low)
                for i in range(LANES)
            ]
            step //= 2
        for i, row in enumerate(rows):
            write(builder, moved(builder, values[2], (i, values[3])), row)

    return types.void(POINTER, types.int64, POINTER, types.int64), lower


@routine
def interleave(planes: Floats, stride, channels, rows, width, vectors: Floats, pitch, step, ahead):
    """Copy `rows` x `width` adjacent pixels of up to `LANES` planes, `stride` apart, into vectors.

    Those of a row are `step` floats apart, and the rows `pitch`. Spare lanes get zeros.
    The pixels `ahead` floats further on, which the caller wants next, are fetched meanwhile.
    """
    square, count, column = on_stack(_SQUARE), rows * width, 0
    for start in range(0, count, LANES):
        source, distance, some = planes + start, stride, min(LANES, count - start)
        if some < LANES and count >= LANES and channels >= LANES:
            source = source + (some - LANES)  # the last ones, some of them for the second time
        elif some < LANES or channels < LANES:
            for lane in range(LANES):
                v = take(source + lane * stride, some, 0) if lane < channels else splat(0)
                store(square + lane * LANES, v)
            source, distance = square, LANES
        direct = some == LANES and column + LANES <= width
        for lane in range(LANES):
            prefetch(planes + (start + lane * stride + ahead))
        _transpose(
            source,
            distance,
            vectors + column * step if direct else square,
            step if direct else LANES,
        )
        if direct:
            column += LANES
            if column == width:
                vectors, column = vectors + pitch, 0
            continue
        skipped = LANES - some if count >= LANES and channels >= LANES else 0
        for i in range(skipped, skipped + some):
            store(vectors + column * step, load(square + i * LANES))
            column += 1
            if column == width:
                vectors, column = vectors + pitch, 0


@routine
def deinterleave(planes: Floats, stride, channels, rows, width, vectors: Floats, pitch, ahead):
    """The reverse of `interleave`, from rows of adjacent vectors."""
    square, count, column = on_stack(_SQUARE), rows * width, 0
    for start in range(0, count, LANES):
        source, some = vectors + column * LANES, min(LANES, count - start)
        if column + LANES <= width:
            column += LANES
            if column == width:
                vectors, column = vectors + pitch, 0
        else:
            source = square
            for i in range(some):
                store(square + i * LANES, load(vectors + column * LANES))
                column += 1
                if column == width:
                    vectors, column = vectors + pitch, 0
        direct = some == LANES and channels >= LANES
        for lane in range(LANES):
            prefetch(planes + (start + lane * stride + ahead))
        _transpose(source, LANES, planes + start if direct else square, stride if direct else LANES)
        if not direct:
            for lane in range(min(channels, LANES)):
                put(planes + (start + lane * stride), some, load(square + lane * LANES))
