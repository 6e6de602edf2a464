"""A vector of eight floats for numba kernels, and pointer arithmetic.

LLVM lowers these to whatever the processor has. Spelling the vectors out keeps compilation short
and fixes the order of every sum, which an auto-vectorised loop would not.
"""

# numba infers the types in compiled code.
# mypy: allow-untyped-defs, allow-incomplete-defs

import operator

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
POINTER = types.CPointer(types.float32)
inline = njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)

_I32 = ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_I32, LANES)
_FUSED = ("contract",)


class _Vector(types.Type):
    pass


_VECTOR = _Vector("float32x8")
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _shuffle(builder, a, b, lanes):
    return builder.shuffle_vector(a, b, ir.Constant(_INTS, list(lanes)))


def _spread(builder, scalar):
    vector = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, _I32(0))
    return _shuffle(builder, vector, vector, [0] * LANES)


def _vectors(context, builder, kinds, values):
    """Wherever a vector is expected, a number stands for eight of itself."""
    return [
        v if kind == _VECTOR else _spread(builder, context.cast(builder, v, kind, types.float32))
        for kind, v in zip(kinds, values, strict=True)
    ]


def _read(builder, pointer):
    return builder.load(builder.bitcast(pointer, _FLOATS.as_pointer()), align=4, typ=_FLOATS)


def _write(builder, pointer, vector):
    builder.store(vector, builder.bitcast(pointer, _FLOATS.as_pointer()), align=4)


def _at(builder, pointer, *steps):
    """`pointer` moved by `count * stride` for each (count, stride)."""
    for count, stride in steps:
        pointer = builder.gep(pointer, [builder.mul(stride, stride.type(count))])
    return pointer


def _define(operation, instruction):
    def lower(context, builder, signature, values):
        operands = _vectors(context, builder, signature.args, values)
        return getattr(builder, instruction)(*operands, flags=_FUSED)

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
    """Eight of `value`."""
    return _VECTOR(value), lambda c, b, signature, values: _vectors(c, b, signature.args, values)[0]


@intrinsic
def load(_, pointer):
    return _VECTOR(pointer), lambda c, builder, s, values: _read(builder, values[0])


@intrinsic
def store(_, pointer, vector):
    return types.void(pointer, _VECTOR), lambda c, builder, s, values: _write(builder, *values)


def _masked(builder, name, result, count, arguments):
    mask = builder.icmp_signed(
        "<", ir.Constant(_INTS, list(range(LANES))), _spread(builder, builder.trunc(count, _I32))
    )
    arguments = [mask if argument is None else argument for argument in arguments]
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.masked.{name}.v8f32.p0")
    return builder.call(function, arguments)


@intrinsic
def _load_masked(_, pointer, count, fill):
    def lower(context, builder, signature, values):
        return _masked(builder, "load", _FLOATS, values[1], [values[0], _I32(4), None, values[2]])

    return _VECTOR(pointer, types.int64, _VECTOR), lower


@intrinsic
def _store_masked(_, pointer, count, vector):
    def lower(context, builder, signature, values):
        _masked(builder, "store", ir.VoidType(), values[1], [values[2], values[0], _I32(4), None])

    return types.void(pointer, types.int64, _VECTOR), lower


@inline
def take(pointer, count, fill):
    """Load at most `count` floats; the other lanes hold `fill`."""
    return load(pointer) if count >= LANES else _load_masked(pointer, count, splat(fill))


@inline
def put(pointer, count, vector):
    """Store at most `count` floats."""
    if count >= LANES:
        store(pointer, vector)
    else:
        _store_masked(pointer, count, vector)


@intrinsic
def above(_, a, b, then, otherwise):
    """Lane by lane, `then if a > b else otherwise`."""

    def lower(context, builder, signature, values):
        a, b, then, otherwise = _vectors(context, builder, signature.args, values)
        return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)

    return _VECTOR(a, b, then, otherwise), lower


@intrinsic
def total(_, vector):
    """The sum of the lanes."""

    def lower(context, builder, signature, values):
        (v,) = values
        for step in (4, 2, 1):
            v = builder.fadd(v, _shuffle(builder, v, v, [lane ^ step for lane in range(LANES)]))
        return builder.extract_element(v, _I32(0))

    return types.float32(_VECTOR), lower


@intrinsic
def _low_bits_as_exponent(_, vector):
    def lower(context, builder, signature, values):
        bits = builder.shl(builder.bitcast(values[0], _INTS), ir.Constant(_INTS, [23] * LANES))
        return builder.bitcast(bits, _FLOATS)

    return _VECTOR(_VECTOR), lower


@inline
def sigmoid(x):
    """1 / (1 + e^-x) to float32's precision, from e^-x = 2^n e^r with a whole n and a small r."""
    t = above(x, 60.0, -60.0, above(-60.0, x, 60.0, 0.0 - x))
    rounding = 1.5 * 2**23 + 127  # leaves n, with the exponent's bias, in the lowest bits
    biased = t * 1.4426950408889634 + rounding
    n = biased - rounding
    r = t - n * 0.693359375 + n * 2.12194440e-4  # ln 2, in two parts
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return 1 / (1 + series * _low_bits_as_exponent(biased))


@intrinsic
def _transpose(_, source, source_stride, target, target_stride):
    def lower(context, builder, signature, values):
        rows = [_read(builder, _at(builder, values[0], (i, values[1]))) for i in range(LANES)]
        for step, low, high in (
            (1, (0, 8, 1, 9, 4, 12, 5, 13), (2, 10, 3, 11, 6, 14, 7, 15)),
            (2, (0, 1, 8, 9, 4, 5, 12, 13), (2, 3, 10, 11, 6, 7, 14, 15)),
            (4, (0, 1, 2, 3, 8, 9, 10, 11), (4, 5, 6, 7, 12, 13, 14, 15)),
        ):
            rows = [
                _shuffle(builder, rows[i & ~step], rows[i | step], high if i & step else low)
                for i in range(LANES)
            ]
        for i, row in zip((0, 2, 1, 3, 4, 6, 5, 7), rows, strict=True):
            _write(builder, _at(builder, values[2], (i, values[3])), row)

    return types.void(POINTER, types.int64, POINTER, types.int64), lower


@inline
def interleave(planes, stride, channels, count, vectors):
    """Copy `count` pixels of up to eight planes, `stride` apart, into one vector per pixel."""
    if channels >= LANES and count >= LANES:
        for start in range(0, count, LANES):
            i = min(start, count - LANES)
            _transpose(planes + i, stride, vectors + i * LANES, LANES)
    else:
        for i in range(count):
            for lane in range(min(channels, LANES)):
                vectors[i * LANES + lane] = planes[lane * stride + i]


@inline
def deinterleave(planes, stride, channels, count, vectors):
    """The reverse of `interleave`."""
    if channels >= LANES and count >= LANES:
        for start in range(0, count, LANES):
            i = min(start, count - LANES)
            _transpose(vectors + i * LANES, LANES, planes + i, stride)
    else:
        for i in range(count):
            for lane in range(min(channels, LANES)):
                planes[lane * stride + i] = vectors[i * LANES + lane]


@inline
def clear(pointer, count):
    for i in range(count):
        pointer[i] = 0.0


def sandwich(matrix):
    """Build `f(x, row_stride, column_stride, y, row_stride, column_stride)`: Y = M X M^T.

    X and Y are small matrices of vectors. The products are unrolled, without the zeros.
    """

    def multiply(builder, vectors):
        results = []
        for row in matrix:
            terms = sorted(zip(row, vectors, strict=True), key=lambda term: term[0] != 1)
            result = None
            for factor, vector in (term for term in terms if term[0]):
                factors = ir.Constant(_FLOATS, [float(factor)] * LANES)
                term = builder.fmul(vector, factors, flags=_FUSED)
                result = term if result is None else builder.fadd(result, term, flags=_FUSED)
            results.append(result)
        return results

    def lower(context, builder, signature, values):
        x, x_row, x_column, y, y_row, y_column = values
        span = range(len(matrix[0]))
        half = [
            multiply(
                builder, [_read(builder, _at(builder, x, (i, x_row), (j, x_column))) for i in span]
            )
            for j in span
        ]
        for i, row in enumerate(zip(*half, strict=True)):
            for j, vector in enumerate(multiply(builder, row)):
                _write(builder, _at(builder, y, (i, y_row), (j, y_column)), vector)

    @intrinsic
    def apply(_, x, x_row, x_column, y, y_row, y_column):
        return types.void(*[POINTER, types.int64, types.int64] * 2), lower

    return apply
