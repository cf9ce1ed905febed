"""Prefetch, copy and atomic intrinsics for kernels. The Python bodies are single-threaded stand-ins."""

import sys
from typing import Any

from llvmlite import ir as llvm
from numba.core import cgutils, types
from numba.extending import lower_builtin, type_callable

CACHE_LINE = 64  # bytes
_INT = llvm.IntType(32)


def prefetch(record: Any, lines: int) -> None:
    """Start to bring the first `lines` cache lines of a record into the cache. The record need not exist."""


def copy_record(rows: Any, index: int, source: Any) -> None:
    """`rows[index] = source` for a large record, which stock numba would compile to one instruction for each byte."""
    rows[index] = source


def atomic_load(counters: Any, index: int) -> int:
    """Read a counter with acquire order, so that writes made before it got this value are visible afterwards."""
    return int(counters[index])


def atomic_add(counters: Any, index: int, amount: int) -> None:
    counters[index] += amount


def atomic_claim(counters: Any, index: int, value: int) -> bool:
    """Add one to a counter, unless it is no longer `value`."""
    unchanged = bool(counters[index] == value)
    counters[index] += unchanged
    return unchanged


def yield_thread() -> None:
    """Let another thread have this core."""


def _element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.data_model_manager[signature.args[0]].get(builder, values[0], "data")
    return builder.gep(data, [values[1]])


def _prefetch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = llvm.FunctionType(llvm.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
    instruction = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
    start = builder.bitcast(values[0], cgutils.voidptr_t)
    with cgutils.for_range(builder, values[1]) as loop:
        address = builder.gep(start, [builder.mul(loop.index, loop.index.type(CACHE_LINE))])
        builder.call(instruction, [address, _INT(0), _INT(3), _INT(1)])  # read access, high locality, data cache
    return context.get_dummy_value()


def _copy_record(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    target = _element(context, builder, signature, values)
    cgutils.raw_memmove(builder, target, values[2], cgutils.intp_t(1), signature.args[2].size)
    return context.get_dummy_value()


def _atomic_load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load_atomic(_element(context, builder, signature, values), "acquire", 8)


def _atomic_add(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.atomic_rmw("add", _element(context, builder, signature, values), values[2], "acq_rel")
    return context.get_dummy_value()


def _atomic_claim(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    counter, following = _element(context, builder, signature, values), builder.add(values[2], values[2].type(1))
    return builder.extract_value(builder.cmpxchg(counter, values[2], following, "acq_rel", "acquire"), 1)


def _yield_thread(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
    builder.call(cgutils.get_or_insert_function(builder.module, llvm.FunctionType(_INT, []), name), [])
    return context.get_dummy_value()


type_callable(prefetch)(lambda _: lambda record, lines: types.void(record, types.intp))
type_callable(copy_record)(lambda _: lambda rows, index, source: types.void(rows, types.intp, rows.dtype))
type_callable(atomic_load)(lambda _: lambda counters, index: types.int64(counters, types.intp))
type_callable(atomic_add)(lambda _: lambda counters, index, amount: types.void(counters, types.intp, types.int64))
type_callable(atomic_claim)(lambda _: lambda counters, index, value: types.boolean(counters, types.intp, types.int64))
type_callable(yield_thread)(lambda _: lambda: types.void())
lower_builtin(prefetch, types.Record, types.intp)(_prefetch)
lower_builtin(copy_record, types.Array, types.intp, types.Record)(_copy_record)
lower_builtin(atomic_load, types.Array, types.intp)(_atomic_load)
lower_builtin(atomic_add, types.Array, types.intp, types.int64)(_atomic_add)
lower_builtin(atomic_claim, types.Array, types.intp, types.int64)(_atomic_claim)
lower_builtin(yield_thread)(_yield_thread)
