"""The inner loop of the neighbour search in SIMD: eight distance tests at once, with no branch for each."""

from typing import Any

from llvmlite import ir as llvm
from numba.core import cgutils, types
from numba.extending import lower_builtin, type_callable

WIDTH = 8

_BYTE, _INT = llvm.IntType(8), llvm.IntType(32)
_INTS = llvm.VectorType(_INT, WIDTH)
# For each 8-bit mask, the indices of its set bits and then those of the others.
_ORDERS = bytearray(place for mask in range(256) for place in sorted(range(WIDTH), key=lambda n: not mask >> n & 1))


def append_near(members: Any, start: int, end: int, query: Any, found: Any, count: int) -> int:
    """Append to `found[:count]` the slots of the near ones among up to `WIDTH` members, and return the new count.

    `members` is (xs, ys, extents, slots), all float32 but the int32 slots. The machine code reads and writes `WIDTH`
    entries whatever `end` is, and `NUMBA_BOUNDSCHECK` does not check it.
    """
    (xs, ys, extents, slots), (x, y, radius, extent) = members, query
    for member in range(start, min(start + WIDTH, end)):
        if (xs[member] - x) ** 2 + (ys[member] - y) ** 2 < min(radius, extents[member] + extent) ** 2:
            found[count] = slots[member]
            count += 1
    return count


def _append_near(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    members, start, end, query, found, count = values

    def vector_at(kind: Any, array: Any, index: Any) -> Any:
        address = builder.gep(context.make_array(kind)(context, builder, array).data, [index], inbounds=True)
        return builder.bitcast(address, llvm.VectorType(context.get_data_type(kind.dtype), WIDTH).as_pointer())

    def broadcast(value: Any) -> Any:
        single = builder.insert_element(llvm.Constant(llvm.VectorType(value.type, WIDTH), None), value, _INT(0))
        return builder.shuffle_vector(single, single, llvm.Constant(_INTS, None))

    arrays = zip(signature.args[0], cgutils.unpack_tuple(builder, members), strict=True)
    xs, ys, extents, slots = (builder.load(vector_at(kind, array, start), align=4) for kind, array in arrays)
    numbers = cgutils.unpack_tuple(builder, query)
    x, y, radius, extent = (broadcast(builder.fptrunc(number, llvm.FloatType())) for number in numbers)

    dx, dy = builder.fsub(xs, x), builder.fsub(ys, y)
    squared, left = builder.fadd(builder.fmul(dx, dx), builder.fmul(dy, dy)), builder.sub(end, start)
    near = builder.icmp_signed("<", llvm.Constant(_INTS, list(range(WIDTH))), broadcast(builder.trunc(left, _INT)))
    for limit in radius, builder.fadd(extents, extent):
        near = builder.and_(near, builder.fcmp_ordered("<", squared, builder.fmul(limit, limit)))

    # Move the near slots to the front, in the order that the table gives for the mask.
    mask = builder.zext(builder.bitcast(near, _BYTE), count.type)
    orders = llvm.Constant(llvm.ArrayType(_BYTE, len(_ORDERS)), _ORDERS)
    table = cgutils.global_constant(builder, builder.module.get_unique_name("orders"), orders)
    row = builder.gep(builder.bitcast(table, llvm.VectorType(_BYTE, WIDTH).as_pointer()), [mask])
    order, kept = builder.zext(builder.load(row, align=1), _INTS), slots
    for place in map(_INT, range(WIDTH)):
        slot = builder.extract_element(slots, builder.extract_element(order, place))
        kept = builder.insert_element(kept, slot, place)
    builder.store(kept, vector_at(signature.args[4], found, count), align=4)
    return builder.add(count, builder.ctpop(mask))


def _signature(members: Any, start: Any, end: Any, query: Any, found: Any, count: Any) -> Any:
    return types.intp(members, types.intp, types.intp, types.UniTuple(types.float64, 4), found, types.intp)


type_callable(append_near)(lambda _: _signature)
lower_builtin(append_near, types.VarArg(types.Any))(_append_near)
