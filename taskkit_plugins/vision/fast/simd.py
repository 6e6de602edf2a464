"""A vector of floats as wide as the processor's, and pointer arithmetic, for kernels.

Spelling the vectors out keeps compilation short and fixes the order of every sum, which an
auto-vectorised loop would not.
"""

# numba infers the types in compiled code.
# mypy: allow-untyped-defs, allow-incomplete-defs

import operator
import struct

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from taskkit_plugins.vision.fast.processor import BFLOAT16, LANES

POINTER = types.CPointer(types.float32)
inline = njit(
    error_model="numpy",
    forceinline=True,
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
    _nrt=False,
)

_I32 = ir.IntType(32)
FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_I32, LANES)
FUSED = ("contract",)


class _Vector(types.Type):
    pass


_VECTOR = _Vector(f"float32x{LANES}")
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))


def shuffled(builder, a, b, lanes):
    return builder.shuffle_vector(a, b, ir.Constant(_INTS, list(lanes)))


def spread(builder, scalar):
    vector = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, _I32(0))
    return shuffled(builder, vector, vector, [0] * LANES)


def _vectors(context, builder, kinds, values):
    """Wherever a vector is expected, a number stands for a vector of itself."""
    return [
        v if kind == _VECTOR else spread(builder, context.cast(builder, v, kind, types.float32))
        for kind, v in zip(kinds, values, strict=True)
    ]


def read(builder, pointer):
    return builder.load(builder.bitcast(pointer, FLOATS.as_pointer()), align=4, typ=FLOATS)


def write(builder, pointer, vector):
    builder.store(vector, builder.bitcast(pointer, FLOATS.as_pointer()), align=4)


def moved(builder, pointer, *steps):
    """`pointer` moved by `count * stride` for each (count, stride)."""
    for count, stride in steps:
        pointer = builder.gep(pointer, [builder.mul(stride, stride.type(count))])
    return pointer


def _define(operation, instruction):
    def lower(context, builder, signature, values):
        operands = _vectors(context, builder, signature.args, values)
        return getattr(builder, instruction)(*operands, flags=FUSED)

    type_callable(operation)(lambda _: lambda a, b: _VECTOR if _VECTOR in (a, b) else None)
    for kinds in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        lower_builtin(operation, *kinds)(lower)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@type_callable(operator.add)
def _type_offset(_):
    return lambda a, b: (
        a if isinstance(a, types.CPointer) and isinstance(b, types.Integer) else None
    )


@lower_builtin(operator.add, types.CPointer, types.Integer)
def _lower_offset(context, builder, signature, values):
    return builder.gep(values[0], [values[1]])


@intrinsic
def splat(_, value):
    """`value` in every lane."""
    return _VECTOR(value), lambda c, b, signature, values: _vectors(c, b, signature.args, values)[0]


@intrinsic
def load(_, pointer):
    return _VECTOR(pointer), lambda c, builder, s, values: read(builder, values[0])


@intrinsic
def store(_, pointer, vector):
    return types.void(pointer, _VECTOR), lambda c, builder, s, values: write(builder, *values)


def intrinsic_call(builder, name, result, arguments):
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _first_lanes(builder, count):
    count = builder.select(
        builder.icmp_signed("<", count, count.type(LANES)), count, count.type(LANES)
    )
    lanes = ir.Constant(_INTS, list(range(LANES)))
    return builder.icmp_signed("<", lanes, spread(builder, builder.trunc(count, _I32)))


def read_some(builder, pointer, count, fill):
    arguments = [pointer, _I32(4), _first_lanes(builder, count), fill]
    return intrinsic_call(builder, f"llvm.masked.load.v{LANES}f32.p0", FLOATS, arguments)


def write_some(builder, pointer, count, vector):
    """AVX2's masked store is slow on AMD's processors, so a whole vector goes round it."""
    with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), True) as (
        whole,
        part,
    ):
        with whole:
            write(builder, pointer, vector)
        with part:
            arguments = [vector, pointer, _I32(4), _first_lanes(builder, count)]
            intrinsic_call(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), arguments)


@intrinsic
def take(_, pointer, count, fill):
    """Load at most `count` floats; the other lanes hold `fill`."""

    def lower(context, builder, signature, values):
        pointer, count, _ = values
        (fill,) = _vectors(context, builder, signature.args[2:], values[2:])
        result = cgutils.alloca_once(builder, FLOATS)
        with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), True) as ways:
            with ways[0]:
                builder.store(read(builder, pointer), result)
            with ways[1]:
                builder.store(read_some(builder, pointer, count, fill), result)
        return builder.load(result)

    return _VECTOR(pointer, types.int64, fill), lower


@intrinsic
def put(_, pointer, count, vector):
    """Store at most `count` floats."""
    signature = types.void(pointer, types.int64, _VECTOR)
    return signature, lambda c, builder, s, values: write_some(builder, *values)


def fetch(builder, pointer):
    arguments = [builder.bitcast(pointer, cgutils.voidptr_t), _I32(0), _I32(3), _I32(1)]
    intrinsic_call(builder, "llvm.prefetch.p0", ir.VoidType(), arguments)


@intrinsic
def prefetch(_, pointer):
    """Start bringing a line into the cache. Any address will do."""
    return types.void(pointer), lambda c, builder, s, values: fetch(builder, values[0])


@intrinsic(prefer_literal=True)
def on_stack(_, floats):
    """Room for a constant number of floats, aligned to a cache line."""

    def lower(context, builder, signature, values):
        with builder.goto_entry_block():
            space = builder.alloca(ir.FloatType(), _I32(floats.literal_value))
        space.align = 64
        return space

    return POINTER(floats), lower


@intrinsic
def as_doubles(_, pointer):
    def lower(context, builder, signature, values):
        return builder.bitcast(values[0], ir.DoubleType().as_pointer())

    return types.CPointer(types.float64)(pointer), lower


@intrinsic
def as_float(_, bits):
    """The number that Python passed as `float_bits(number)`, since kernels take only integers."""

    def lower(context, builder, signature, values):
        return builder.bitcast(values[0], ir.DoubleType())

    return types.float64(types.int64), lower


def float_bits(number: float) -> int:
    return struct.unpack("q", struct.pack("d", number))[0]


@intrinsic
def above(_, a, b, then, otherwise):
    """Lane by lane, `then if a > b else otherwise`."""

    def lower(context, builder, signature, values):
        a, b, then, otherwise = _vectors(context, builder, signature.args, values)
        return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)

    return _VECTOR(a, b, then, otherwise), lower


def _across_lanes(combine):
    def lower(context, builder, signature, values):
        (v,) = values
        for step in (step for step in (8, 4, 2, 1) if step < LANES):
            v = combine(builder, v, shuffled(builder, v, v, [lane ^ step for lane in range(LANES)]))
        return builder.extract_element(v, _I32(0))

    return types.float32(_VECTOR), lower


@intrinsic
def total(_, vector):
    """The sum of the lanes."""
    return _across_lanes(lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def largest(_, vector):
    return _across_lanes(
        lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
    )


@intrinsic
def _low_bits_as_exponent(_, vector):
    def lower(context, builder, signature, values):
        bits = builder.shl(builder.bitcast(values[0], _INTS), ir.Constant(_INTS, [23] * LANES))
        return builder.bitcast(bits, FLOATS)

    return _VECTOR(_VECTOR), lower


@inline
def exp(x):
    """e^x to float32's precision, as 2^n e^r with a whole n and a small r. Good up to x = 88.

    What would be under 1e-26 is 0, so that no later product is subnormal, which is slow.
    """
    rounding = 1.5 * 2**23 + 127  # leaves n, with the exponent's bias, in the lowest bits
    biased = x * 1.4426950408889634 + rounding
    n = biased - rounding
    r = x - n * 0.693359375 + n * 2.12194440e-4  # ln 2, in two parts
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return above(-60.0, x, 0, series * _low_bits_as_exponent(biased))


@inline
def sigmoid(x):
    return 1 / (1 + exp(above(-60.0, x, 60.0, 0.0 - x)))


@inline
def clear(pointer, count):
    for i in range(count):
        pointer[i] = 0.0


def _rounded(builder, a, b):
    kind = ir.VectorType(ir.IntType(16), 2 * LANES)
    if not BFLOAT16:  # it is then never reached, and would not compile
        return kind(None)
    return intrinsic_call(builder, "llvm.x86.avx512bf16.cvtne2ps2bf16.512", kind, [b, a])


@intrinsic
def narrowed(_, a, b):
    """The lanes of `a` and then of `b` in bfloat16, two to a lane."""

    def lower(context, builder, signature, values):
        return builder.bitcast(_rounded(builder, *values), FLOATS)

    return _VECTOR(_VECTOR, _VECTOR), lower


@intrinsic
def paired(_, a, b):
    """In each lane, that of `a` and that of `b` in bfloat16."""

    def lower(context, builder, signature, values):
        both, order = _rounded(builder, *values), [i // 2 + i % 2 * LANES for i in range(2 * LANES)]
        order = ir.Constant(ir.VectorType(_I32, 2 * LANES), order)
        return builder.bitcast(builder.shuffle_vector(both, both, order), FLOATS)

    return _VECTOR(_VECTOR, _VECTOR), lower


def add_pair_products(builder, sums, a, b):
    """To each float32 lane, add the two products of the lane's bfloat16 pairs."""
    pairs = [builder.bitcast(vector, _INTS) for vector in (a, b)]
    return intrinsic_call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, [sums, *pairs])
