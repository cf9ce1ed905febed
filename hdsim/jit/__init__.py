"""How Python functions become machine code.

Kernels run without numba's reference counting, which would cost more than the simulation does. So they cannot
allocate: every array, scratch space included, is made in Python and passed in.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
import numpy.typing as npt

from hdsim.jit.cache import Store
from hdsim.jit.intrinsics import CACHE_LINE
from hdsim.jit.pipeline import OPTIONS, Compiler, register_kernel

Record: TypeAlias = Any  # one row of a structured array; its dtype is named where it is used
Table: TypeAlias = Any  # a structured array
Ints: TypeAlias = npt.NDArray[np.int32]
Floats: TypeAlias = npt.NDArray[np.float64]

Function = TypeVar("Function", bound=Callable[..., Any])

_HUGE_PAGE = 2 << 20  # bytes; numpy asks Linux for them in arrays of twice this size, and they spare page look-ups


def record(*fields: tuple[Any, ...]) -> np.dtype[np.void]:
    """An aligned structured dtype whose rows have attributes in Python as they do in kernels."""
    return grouped_record(fields, multiple=8)


def grouped_record(*groups: Sequence[tuple[Any, ...]], multiple: int = CACHE_LINE) -> np.dtype[np.void]:
    """A `record` whose groups of fields lie in the given order, so that what is used together shares cache lines."""
    fields: list[tuple[Any, ...]] = []
    for number, group in enumerate(groups, 1):
        # Widest fields first, since numpy forgets the alignment of a nested `np.record`.
        fields += sorted(group, key=lambda field: -min(np.dtype(field[1]).itemsize, 8))
        if spare := -np.dtype(fields).itemsize % (multiple if number == len(groups) else 8):
            fields.append(("padding" + "_" * (len(groups) - number), "i1", (spare,)))
    return np.dtype((np.record, np.dtype(fields, align=True)))


def table(count: int | tuple[int, ...], dtype: npt.DTypeLike) -> Table:
    """Zeros, from the start of a cache line."""
    size = (math.prod(count) if isinstance(count, tuple) else count) * np.dtype(dtype).itemsize
    step = _HUGE_PAGE if size > _HUGE_PAGE // 2 else CACHE_LINE
    memory = np.zeros(size + 2 * step, np.uint8)
    start = -memory.ctypes.data % step
    return memory[start : start + size].view(dtype).reshape(count)


def aligned(rows: Table) -> Table:
    """A copy, from the start of a cache line."""
    copy = table(len(rows), rows.dtype)
    copy.view(np.uint8)[:] = rows.view(np.uint8)  # numpy would copy records field by field
    return copy


def kernel(function: Function) -> Function:
    """Compiled when an `entry` calls it, and plain Python when Python does."""
    register_kernel(function)
    return function


def hot_kernel(function: Function) -> Function:
    """A kernel that is always compiled into its callers."""
    register_kernel(function, "alwaysinline")
    return function


def rare_kernel(function: Function) -> Function:
    """A kernel that is kept out of its callers' way."""
    register_kernel(function, "noinline", "cold")
    return function


def entry(function: Function) -> Function:
    """Compiled, callable from Python, and cached on disk."""
    compiled = numba.njit(nogil=True, pipeline_class=Compiler, **OPTIONS)(function)
    compiled._cache = Store(function)
    return cast(Function, compiled)


def unchecked(function: Function) -> Function:
    """An entry that has been called, without the look at each argument's type, which takes longer than a tick."""
    versions = list(getattr(function, "overloads", {}).values())
    return cast(Function, versions[0].entry_point) if len(versions) == 1 else function
