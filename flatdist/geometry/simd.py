"""A vector of `LANES` numbers as a Numba type, for kernels that work on so many rows at once.

Numba vectorises only long, simple loops, and the matrices of one row are small. LLVM turns these
vectors into whatever registers the processor has. Vectors take the operators + − * / < <= > == & |,
with each other or with a number on the right. No sum is reordered, so what a lane computes does not
depend on the other lanes. Places in an array count through its memory, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from flatdist.geometry.jit import inner_kernel

LANES = 16

_I32, _I64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


FLOATS, INTEGERS, MASK = Vector(types.float32), Vector(types.int32), Vector(types.boolean)


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, own: Vector) -> None:
        super().__init__(
            manager, own, ir.VectorType(manager.lookup(own.dtype).get_value_type(), LANES)
        )


def _spread(context: Any, builder: Any, value: Any, given: Any, wanted: Vector) -> Any:
    """Put a number into every lane, or leave a vector as it is."""
    if isinstance(given, Vector):
        return value
    blank = ir.Constant(context.get_value_type(wanted), ir.Undefined)
    first = builder.insert_element(
        blank, context.cast(builder, value, given, wanted.dtype), _I32(0)
    )
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(_I32, LANES), None))


def _define(function: Callable[..., Any], builds: dict[Vector, Any], compares: bool) -> None:
    """Let an operator take vectors. `builds` gives the instruction for each kind of vector."""

    @type_callable(function)
    def _(context: Any) -> Any:
        def typer(a, b):  # type: ignore[no-untyped-def]
            if a in builds and (a == b or isinstance(b, types.Number)):
                return MASK if compares else a

        return typer

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, other = signature.args
        return builds[kind](builder, values[0], _spread(context, builder, values[1], other, kind))

    for other in (Vector, types.Number):
        lower_builtin(function, Vector, other)(lower)


def _instruction(name: str, *first: str, **options: Any) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(*first, a, b, **options)


for _name, _float, _integer in (
    ("add", "fadd", "add"),
    ("sub", "fsub", "sub"),
    ("mul", "fmul", "mul"),
    ("truediv", "fdiv", "sdiv"),
):
    _builds = {FLOATS: _instruction(_float, flags=["contract"]), INTEGERS: _instruction(_integer)}
    for _form in (_name, f"i{_name}"):
        _define(getattr(operator, _form), _builds, False)
for _name, _sign in (("lt", "<"), ("le", "<="), ("gt", ">"), ("eq", "==")):
    _builds = {
        FLOATS: _instruction("fcmp_ordered", _sign),
        INTEGERS: _instruction("icmp_signed", _sign),
    }
    _define(getattr(operator, _name), _builds, True)
for _name in ("and_", "or_"):
    _define(getattr(operator, _name), dict.fromkeys([INTEGERS, MASK], _instruction(_name)), False)
for _name, _shift in (("lshift", "shl"), ("rshift", "ashr")):
    _define(getattr(operator, _name), {INTEGERS: _instruction(_shift)}, False)


def _call(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, name), values, **options
    )


def _address(context: Any, builder: Any, kind: Any, array: Any, place: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [place])


def _vector_of(array: Any) -> Vector:
    return {(types.float32, "C"): FLOATS, (types.int32, "C"): INTEGERS}[array.dtype, array.layout]


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    """Return a number in every lane, as a float32 or an int32."""
    kind = INTEGERS if isinstance(number, types.Integer) else FLOATS
    return kind(number), lambda c, builder, _, values: _spread(c, builder, values[0], number, kind)


@intrinsic
def item(typing: Any, array: Any, place: Any) -> Any:
    """Return one item."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values))

    return array.dtype(array, types.int64), build


@intrinsic
def load(typing: Any, array: Any, place: Any) -> Any:
    """Return the items of a float32 or int32 array from a place on."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = context.get_value_type(signature.return_type).as_pointer()
        return builder.load(
            builder.bitcast(_address(context, builder, array, *values), pointer), align=4
        )

    return _vector_of(array)(array, types.int64), build


@intrinsic
def store(typing: Any, array: Any, place: Any, vector: Any) -> Any:
    """Write a vector into an array from a place on."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = _address(context, builder, array, *values[:2])
        builder.store(values[2], builder.bitcast(address, values[2].type.as_pointer()), align=4)

    return types.none(array, types.int64, _vector_of(array)), build


@intrinsic
def gather(typing: Any, array: Any, first: Any, places: Any, at: Any) -> Any:
    """Return, in lane l, the item at the place first + places[at + l]."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = _address(context, builder, array, *values[:2])
        names = _address(context, builder, places, *values[2:])
        vector = ir.Constant(context.get_value_type(signature.return_type), ir.Undefined)
        for lane in range(LANES):
            name = builder.load(builder.gep(names, [_I64(lane)]))
            found = builder.load(builder.gep(start, [name]))
            vector = builder.insert_element(vector, found, _I32(lane))
        return vector

    return _vector_of(array)(array, types.int64, places, types.int64), build


@intrinsic
def gather_four(typing: Any, array: Any, first: Any, places: Any) -> Any:
    """Return `gather` at `first` and at the next three, with a quarter of the reads."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def mixed(a: Any, b: Any, order: Any) -> Any:
            return builder.shuffle_vector(a, b, ir.VectorType(_I32, len(order))(list(order)))

        def in_fours(a: Any, b: Any, *order: int) -> Any:
            return mixed(a, b, [four + at for four in range(0, LANES, 4) for at in order])

        start = _address(context, builder, array, *values[:2])
        names = _address(context, builder, places, values[2], _I64(0))
        four, rows = ir.VectorType(ir.FloatType(), 4).as_pointer(), []
        for lane in range(LANES):
            address = builder.gep(start, [builder.load(builder.gep(names, [_I64(lane)]))])
            rows.append(builder.load(builder.bitcast(address, four), align=4))
        halves = [mixed(rows[i], rows[i + 4], range(8)) for i in (0, 1, 2, 3, 8, 9, 10, 11)]
        a, b, c, d = (mixed(halves[i], halves[i + 4], range(LANES)) for i in range(4))
        pairs = [
            [in_fours(x, y, i, LANES + i, i + 1, LANES + i + 1) for x, y in ((a, b), (c, d))]
            for i in (0, 2)
        ]
        columns = [
            in_fours(*own, i, i + 1, LANES + i, LANES + i + 1) for own in pairs for i in (0, 2)
        ]
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(_vector_of(array), 4)(array, types.int64, places), build


@intrinsic
def numbered(typing: Any) -> Any:
    """Return each lane's number."""
    return INTEGERS(), lambda *_: ir.VectorType(_I32, LANES)(list(range(LANES)))


@intrinsic
def lane(typing: Any, vector: Any, number: Any) -> Any:
    """Return one lane."""
    return vector.dtype(vector, types.int64), lambda _, b, s, values: b.extract_element(*values)


@intrinsic
def with_lane(typing: Any, vector: Any, number: Any, value: Any) -> Any:
    """Return the vector with another value in one lane."""
    signature = vector(vector, types.int64, vector.dtype)
    return signature, lambda _, builder, s, v: builder.insert_element(v[0], v[2], v[1])


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """Choose in each lane. One of the two choices may be a number."""
    kind = chosen if isinstance(chosen, Vector) else other

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pairs = zip(values[1:], (chosen, other), strict=True)
        return builder.select(values[0], *(_spread(context, builder, *p, kind) for p in pairs))

    return kind(MASK, chosen, other), build


@intrinsic
def bits(typing: Any, mask: Any) -> Any:
    """Return a mask as an integer, with lane 0 in the lowest bit."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(LANES)), _I64)

    return types.int64(MASK), build


@intrinsic
def converted(typing: Any, vector: Any) -> Any:
    """Turn integers into floats, or floats into integers towards 0."""
    kind, name = (FLOATS, "sitofp") if vector == INTEGERS else (INTEGERS, "fptosi")
    return kind(vector), lambda c, b, _, v: getattr(b, name)(v[0], c.get_value_type(kind))


@intrinsic
def reinterpreted(typing: Any, vector: Any) -> Any:
    """Read the bits of integers as floats, or those of floats as integers."""
    kind = FLOATS if vector == INTEGERS else INTEGERS
    return kind(vector), lambda c, builder, _, v: builder.bitcast(v[0], c.get_value_type(kind))


@intrinsic
def sqrt(typing: Any, vector: Any) -> Any:
    return FLOATS(FLOATS), lambda _, b, s, v: _call(b, f"llvm.sqrt.v{LANES}f32", v[0].type, *v)


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """Add up the lanes."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        name, zero = f"llvm.vector.reduce.fadd.v{LANES}f32", ir.FloatType()(0)
        return _call(builder, name, zero.type, zero, *values, fastmath=["reassoc", "nsz"])

    return types.float32(FLOATS), build


@intrinsic
def lowest_bit(typing: Any, number: Any) -> Any:
    """Return the place of the lowest bit that is set in an int64, or 64."""
    return types.int64(types.int64), lambda _, b, s, v: b.cttz(v[0], ir.IntType(1)(0))


@intrinsic
def count_bits(typing: Any, number: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, s, values: builder.ctpop(values[0])


@inner_kernel
def load_some(array: np.ndarray, place: int, count: int) -> Any:
    """Load up to `count` lanes. The other lanes hold the items that follow, or any."""
    if place + LANES <= array.size:
        return load(array, place)
    vector = splat(item(array, place))
    for number in range(1, min(count, LANES)):
        vector = with_lane(vector, number, item(array, place + number))
    return vector


@inner_kernel
def store_some(array: np.ndarray, place: int, vector: Any, count: int) -> None:
    """Store up to `count` lanes."""
    if count >= LANES:
        store(array, place, vector)
    else:
        for number in range(count):
            array.flat[place + number] = lane(vector, number)


@inner_kernel
def minimum(a: Any, b: Any) -> Any:
    """Return the lesser in each lane, and b for a NaN."""
    return where(a < b, a, b)


@inner_kernel
def maximum(a: Any, b: Any) -> Any:
    """Return the greater in each lane, and b for a NaN."""
    return where(a > b, a, b)


@inner_kernel
def log(x: Any) -> Any:
    """The logarithm of positive floats: with x = 2ᵉ m and s = (m − 1) / (m + 1), the series of
    e log 2 + 2 atanh s."""
    exponent = (reinterpreted(x) - 0x3F3504F3) >> 23  # so that √½ ≤ m < √2
    m = reinterpreted(reinterpreted(x) - (exponent << 23))
    s = (m - 1) / (m + 1)
    u = s * s
    series = ((u * (2 / 7) + 2 / 5) * u + 2 / 3) * u + 2
    return converted(exponent) * np.log(2) + s * series


@inner_kernel
def exp(x: Any) -> Any:
    """The exponential of floats up to 0, no less than e⁻⁶⁰: 2ᵉ times the series of the rest."""
    x = maximum(x, -60)
    exponent = converted(x * (1 / np.log(2)) - 0.5)
    t = x - converted(exponent) * np.log(2)
    series = (((((t * (1 / 720) + 1 / 120) * t + 1 / 24) * t + 1 / 6) * t + 0.5) * t + 1) * t + 1
    return series * reinterpreted((exponent + 127) << 23)
