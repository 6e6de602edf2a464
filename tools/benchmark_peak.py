"""The processor's peak arithmetic: products and sums in registers, with nothing to wait for."""

from benchmark_clock import clock
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from taskkit import runtime
from taskkit_plugins.vision.fast import processor, simd
from taskkit_plugins.vision.fast.compiler import Floats
from taskkit_plugins.vision.fast.native import Kernel

SUMS, ROUNDS = 12, 5_000_000


@intrinsic
def spin(_, space, rounds, half):
    def lower(context, builder, signature, values):
        space, rounds, half = values
        places = [
            simd.moved(builder, space, (i, rounds.type(processor.LANES))) for i in range(SUMS + 1)
        ]
        factor, *starts = (simd.read(builder, place) for place in places)
        sums = [cgutils.alloca_once_value(builder, start) for start in starts]
        with builder.if_else(builder.icmp_signed("!=", half, half.type(0))) as ways:
            for way, pairs in zip(ways, (processor.BFLOAT16, False), strict=True):
                with way, cgutils.for_range(builder, rounds):
                    for total in sums:
                        old = builder.load(total)
                        if pairs:
                            new = simd.add_pair_products(builder, old, factor, factor)
                        else:
                            new = builder.fadd(
                                builder.fmul(old, factor, flags=simd.FUSED),
                                factor,
                                flags=simd.FUSED,
                            )
                        builder.store(new, total)
        for place, total in zip(places, sums, strict=False):
            simd.write(builder, place, builder.load(total))

    return types.void(space, rounds, half), lower


@Kernel
def _spin(task, space: Floats, rounds, half):
    for i in range((SUMS + 1) * processor.LANES):
        space[i] = (task + i + 1) / 1024  # all different, or the compiler would merge the sums
    spin(space, rounds, half)


def peak(half: bool) -> float:
    """Operations a second on all the threads, at the best of ten tries."""
    costs = []
    for _ in range(10):
        start = clock()
        _spin(runtime.threads(), ROUNDS, half, scratch=(SUMS + 1) * processor.LANES)
        costs.append(clock() - start)
    return runtime.threads() * ROUNDS * SUMS * processor.LANES * (4 if half else 2) / min(costs)
