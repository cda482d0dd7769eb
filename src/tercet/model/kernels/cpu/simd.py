"""Vectors of 16 floats for Numba, whose own vectoriser will not keep a product's sums in registers.

LLVM maps them to the registers that the CPU has. Arrays are flat and unchecked, and bf16 comes as uint16.
"""

import inspect
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 16
FLOATS, WORDS, HALVES = (ir.VectorType(kind, LANES) for kind in (ir.FloatType(), ir.IntType(32), ir.IntType(16)))


# Of the CPU that Numba compiles for, as LLVM names them.
FEATURES = frozenset(cpu_target.target_context.codegen().magic_tuple()[2].split(","))


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, FLOATS)


VECTOR = _Vector()


def instruction(result: Any = VECTOR) -> Callable[[Any], Any]:
    """Make a function of (builder, *arguments) callable in kernels. An array arrives as the address of its data, a
    whole number as it is, and a float as a vector."""

    def define(emit: Any) -> Any:
        def name(*arguments: Any) -> Any:
            return result  # only Numba's typing calls this

        name.__signature__ = inspect.signature(partial(emit, None))  # type: ignore[attr-defined]
        type_callable(name)(lambda context: name)
        lower_builtin(name, types.VarArg(types.Any))(_lowering(emit, (types.Float,)))
        return name

    return define


def _lowering(emit: Any, spread: tuple[type, ...]) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: list[Any]) -> Any:
        def plain(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.Array):
                return context.make_array(kind)(context, builder, value).data
            if isinstance(kind, spread):
                return splat(builder, context.cast(builder, value, kind, types.float32), FLOATS)
            return value

        return emit(builder, *map(plain, signature.args, values)) or context.get_dummy_value()

    return lower


def splat(builder: Any, value: Any, kind: Any) -> Any:
    first = builder.insert_element(kind(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, WORDS(0))


def _llvm(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v16f32")
    return builder.call(function, values)


def _arithmetic(operation: Any, name: str) -> None:
    type_callable(operation)(lambda context: lambda a, b: VECTOR if VECTOR in (a, b) else None)
    lower = _lowering(lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"]), (types.Number,))
    for kinds in (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector):
        lower_builtin(operation, *kinds)(lower)


for _name in ("add", "sub", "mul"):
    _arithmetic(getattr(operator, _name), f"f{_name}")
_arithmetic(operator.truediv, "fdiv")


@instruction()
def full(builder: Any, value: Any) -> Any:
    return value


@instruction()
def broadcast(builder: Any, array: Any, index: Any) -> Any:
    """One float of the array, in every lane."""
    return splat(builder, builder.load(builder.gep(array, [index])), FLOATS)


@instruction()
def load(builder: Any, array: Any, index: Any) -> Any:
    kind = FLOATS if array.type.pointee == FLOATS.element else HALVES
    found = builder.load(builder.bitcast(builder.gep(array, [index]), kind.as_pointer()), align=2)
    return found if kind is FLOATS else builder.bitcast(builder.shl(builder.zext(found, WORDS), WORDS(16)), FLOATS)


@instruction(types.none)
def store(builder: Any, array: Any, index: Any, value: Any) -> None:
    if array.type.pointee != FLOATS.element:  # round to the nearest bf16, and ties to even, as torch does
        bits = builder.bitcast(value, WORDS)
        odd = builder.and_(builder.lshr(bits, WORDS(16)), WORDS(1))
        value = builder.trunc(builder.lshr(builder.add(builder.add(bits, WORDS(0x7FFF)), odd), WORDS(16)), HALVES)
    builder.store(value, builder.bitcast(builder.gep(array, [index]), value.type.as_pointer()), align=2)


@instruction()
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """`a` where it is NaN, so that a run which diverges still shows it."""
    return builder.select(builder.fcmp_ordered("<", a, b), b, a)


@instruction()
def minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), b, a)


def _across(builder: Any, x: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Combine all the lanes, by halves. Every lane gets the result."""
    for distance in (8, 4, 2, 1):
        x = combine(x, builder.shuffle_vector(x, x, WORDS([lane ^ distance for lane in range(LANES)])))
    return x


@instruction()
def lane_sum(builder: Any, x: Any) -> Any:
    return _across(builder, x, builder.fadd)


@instruction()
def lane_maximum(builder: Any, x: Any) -> Any:
    return _across(builder, x, lambda a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))


@instruction(types.float32)
def first(builder: Any, x: Any) -> Any:
    """The number in the first lane."""
    return builder.extract_element(x, ir.IntType(32)(0))


@instruction()
def sqrt(builder: Any, x: Any) -> Any:
    return _llvm(builder, "sqrt", FLOATS, x)


@instruction()
def copysign(builder: Any, size: Any, sign: Any) -> Any:
    return _llvm(builder, "copysign", FLOATS, size, sign)


@instruction()
def nearest(builder: Any, x: Any) -> Any:
    return _llvm(builder, "rint", FLOATS, x)


@instruction()
def _two_to(builder: Any, whole: Any) -> Any:
    exponent = builder.bitcast(builder.fadd(whole, FLOATS(2.0**23 + 127)), WORDS)  # its lowest bits now hold it
    return builder.bitcast(builder.shl(exponent, WORDS(23)), FLOATS)


@instruction()
def kept(builder: Any, counter: Any, threshold: Any, value: Any) -> Any:
    """The value, or zero where a hash of the counter plus the lane is under the threshold, out of 2 ** 32."""
    counter, threshold = (splat(builder, builder.trunc(n, WORDS.element), WORDS) for n in (counter, threshold))
    bits = builder.add(counter, WORDS(list(range(LANES))))
    for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1):  # MurmurHash3's finaliser
        bits = builder.mul(builder.xor(bits, builder.lshr(bits, WORDS(shift))), WORDS(factor))
    return builder.select(builder.icmp_unsigned("<", bits, threshold), FLOATS(0.0), value)


@numba.njit(forceinline=True)
def exp(x: Any) -> Any:
    """For x <= 0, to about 1e-6. It stops at 2 ** -60, which keeps later products clear of slow subnormal numbers."""
    power = maximum(x * 1.4426950408889634, -60.0)
    whole = nearest(power)
    t = (power - whole) * 0.6931471805599453
    return _two_to(whole) * (1 + t * (1 + t * (0.5 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720)))))))


@numba.njit(error_model="numpy")
def share(part: int, parts: int, size: int) -> range:
    """Where the vectors start in one of several even parts of an array."""
    vectors = size // LANES
    return range(vectors * part // parts * LANES, vectors * (part + 1) // parts * LANES, LANES)
