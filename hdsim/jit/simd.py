"""Eight single-precision numbers at a time, for sifting neighbours without a branch for each.

In Python an eight is a numpy array, and in a kernel one vector register. It has `+ - *`, `abs` and comparisons, with
another eight or a number; comparisons give eight flags, which have `& | ~`.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir as llvm
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

Eight: TypeAlias = Any

_INT = llvm.IntType(32)
_FLOATS, _INTS, _FLAGS = (llvm.VectorType(each, 8) for each in (llvm.FloatType(), _INT, llvm.IntType(1)))


def eight(numbers: Any, start: int) -> Eight:
    """From a float32 array, which must reach that far."""
    return numbers[start : start + 8]


def columns(rows: Any, indices: Any, start: int) -> tuple[Eight, ...]:
    """Of the rows that `indices[start : start + 8]` name, in a table whose rows are eight float32 fields."""
    return tuple(rows.view(np.float32).reshape(-1, 8)[indices[start : start + 8]].T)


def first_of_eight(count: int) -> Eight:
    return np.arange(8) < count


def keep(flags: Eight, source: Any, start: int, target: Any, count: int) -> int:
    """Append the flagged ones of `source[start : start + 8]` to `count` int32. All eight places may be written."""
    kept = source[start : start + 8][flags]
    target[count : count + len(kept)] = kept
    return count + len(kept)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, machine_type: Any) -> None:
        self.machine_type = machine_type
        super().__init__(name)


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.machine_type)


_NUMBERS, _TRUTHS = _Vector("EightNumbers", _FLOATS), _Vector("EightFlags", _FLAGS)


def _shuffle(builder: Any, first: Any, second: Any, places: tuple[int, ...]) -> Any:
    return builder.shuffle_vector(first, second, llvm.Constant(_INTS, list(places)))


def _spread(builder: Any, value: Any) -> Any:
    single = builder.insert_element(llvm.Constant(llvm.VectorType(value.type, 8), None), value, _INT(0))
    return _shuffle(builder, single, single, (0,) * 8)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, target: Any) -> Any:
    data = context.data_model_manager[kind].get(builder, array, "data")
    return builder.bitcast(builder.gep(data, [index], inbounds=True), target.as_pointer())


def _define(function: Any, emit: Callable[..., Any], takes: Any, gives: Any) -> None:
    """An operator. Where it takes eights of numbers, a plain number stands for eight of it."""

    def result(*kinds: Any) -> Any:
        fits = all(kind == takes or (takes == _NUMBERS and isinstance(kind, types.Number)) for kind in kinds)
        return gives if fits and takes in kinds else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [
            value if kind == takes else _spread(builder, context.cast(builder, value, kind, types.float32))
            for kind, value in zip(signature.args, values, strict=True)
        ]
        return emit(builder, *operands)

    if function in (abs, operator.invert):
        type_callable(function)(lambda _: lambda a: result(a))
        lower_builtin(function, takes)(lower)
    else:
        type_callable(function)(lambda _: lambda a, b: result(a, b))
        for kinds in (takes, takes), (takes, types.Number), (types.Number, takes):
            lower_builtin(function, *kinds)(lower)


def _abs(builder: Any, value: Any) -> Any:
    kind = llvm.FunctionType(_FLOATS, [_FLOATS])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.fabs.v8f32"), [value])


def _eight(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_address(context, builder, signature.args[0], values[0], values[1], _FLOATS), align=4)


def _columns(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    (table, index_array, _), (rows, indices, start), vectors = signature.args, values, []
    for number in range(8):
        place = _address(context, builder, index_array, indices, builder.add(start, start.type(number)), _INT)
        row = builder.sext(builder.load(place), start.type)
        vectors.append(builder.load(_address(context, builder, table, rows, row, _FLOATS), align=4))
    for distance in 1, 2, 4:  # a transposition swaps each bit of the row with the same bit of the column
        low = tuple(lane + (8 - distance) * bool(lane & distance) for lane in range(8))
        for number in (each for each in range(8) if not each & distance):
            pair = vectors[number], vectors[number + distance]
            vectors[number] = _shuffle(builder, *pair, low)
            vectors[number + distance] = _shuffle(builder, *pair, tuple(lane + distance for lane in low))
    return context.make_tuple(builder, signature.return_type, vectors)


def _first_of_eight(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    count = _spread(builder, builder.trunc(values[0], _INT))
    return builder.icmp_signed("<", llvm.Constant(_INTS, list(range(8))), count)


def _keep(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    flags, source, start, target, count = values
    bits, eight_bytes = builder.zext(builder.bitcast(flags, llvm.IntType(8)), count.type), llvm.IntType(8)
    # For each set of flags, the lanes that are set and then the others.
    orders = bytearray(lane for each in range(256) for lane in sorted(range(8), key=lambda n: not each >> n & 1))
    constant = llvm.Constant(llvm.ArrayType(eight_bytes, len(orders)), orders)
    table = context.insert_unique_const(builder.module, "hdsim.lane_orders", constant)
    row = builder.gep(builder.bitcast(table, llvm.VectorType(eight_bytes, 8).as_pointer()), [bits])
    order = builder.zext(builder.load(row, align=1), _INTS)
    given = kept = builder.load(_address(context, builder, signature.args[1], source, start, _INTS), align=4)
    for lane in map(_INT, range(8)):
        kept = builder.insert_element(kept, builder.extract_element(given, builder.extract_element(order, lane)), lane)
    builder.store(kept, _address(context, builder, signature.args[3], target, count, _INTS), align=4)
    return builder.add(count, builder.ctpop(bits))


register_model(_Vector)(_VectorModel)
_define(operator.add, llvm.IRBuilder.fadd, _NUMBERS, _NUMBERS)
_define(operator.sub, llvm.IRBuilder.fsub, _NUMBERS, _NUMBERS)
_define(operator.mul, llvm.IRBuilder.fmul, _NUMBERS, _NUMBERS)
_define(abs, _abs, _NUMBERS, _NUMBERS)
_define(operator.lt, lambda builder, a, b: builder.fcmp_ordered("<", a, b), _NUMBERS, _TRUTHS)
_define(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), _NUMBERS, _TRUTHS)
_define(operator.eq, lambda builder, a, b: builder.fcmp_ordered("==", a, b), _NUMBERS, _TRUTHS)
_define(operator.and_, llvm.IRBuilder.and_, _TRUTHS, _TRUTHS)
_define(operator.or_, llvm.IRBuilder.or_, _TRUTHS, _TRUTHS)
_define(operator.invert, lambda builder, a: builder.xor(a, llvm.Constant(_FLAGS, [1] * 8)), _TRUTHS, _TRUTHS)

_INDEX = types.intp
type_callable(eight)(lambda _: lambda numbers, start: _NUMBERS(numbers, _INDEX))
type_callable(columns)(lambda _: lambda rows, indices, start: types.UniTuple(_NUMBERS, 8)(rows, indices, _INDEX))
type_callable(first_of_eight)(lambda _: lambda count: _TRUTHS(_INDEX))
type_callable(keep)(lambda _: lambda flags, source, start, target, count: _INDEX(flags, source, _INDEX, target, _INDEX))
lower_builtin(eight, types.Array, _INDEX)(_eight)
lower_builtin(columns, types.Array, types.Array, _INDEX)(_columns)
lower_builtin(first_of_eight, _INDEX)(_first_of_eight)
lower_builtin(keep, _TRUTHS, types.Array, _INDEX, types.Array, _INDEX)(_keep)
