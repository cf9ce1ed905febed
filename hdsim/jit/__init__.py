"""Compiling with numba: the decorators of kernels, and the structured arrays that kernels work on.

A kernel is a compiled function, and an entry is one that Python can call. On tested versions of numba, `whole_program`
(the accelerator) compiles sooner and to quicker code, unless `HDSIM_STOCK_NUMBA=1` or `NUMBA_BOUNDSCHECK=1` is set.

Kernels run without numba's reference counting, which would cost more than the simulation does. So they cannot
allocate: every array, scratch space included, is made in Python and passed in.
"""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
import numpy.typing as npt
from numba.extending import register_jitable

from hdsim.jit.cache import cached_copy, source_of
from hdsim.jit.intrinsics import CACHE_LINE

# To add a version, run tests/release/test_trace_hashes.py with it.
ACCELERATED_VERSIONS = ("0.68.",)
ACCELERATED = numba.__version__.startswith(ACCELERATED_VERSIONS) and not (
    os.environ.get("HDSIM_STOCK_NUMBA", "") not in ("", "0") or numba.config.BOUNDSCHECK or numba.config.DISABLE_JIT
)
if ACCELERATED:
    from hdsim.jit import whole_program

Record: TypeAlias = Any  # one row of a structured array; its dtype is named where it is used
Table: TypeAlias = Any  # a structured array
Ints: TypeAlias = npt.NDArray[np.int32]
Floats: TypeAlias = npt.NDArray[np.float64]

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_MODE = "accelerated" if ACCELERATED else "checked" if numba.config.BOUNDSCHECK else "stock"
_COMPILER = f"numba{numba.__version__}-{_MODE}-O{int(numba.config.OPT)}"
_HUGE_PAGE = 2 << 20  # bytes; numpy asks Linux for huge pages in arrays of twice this size, which saves TLB misses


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
    """An array of zeros, aligned to a cache line."""
    size = (math.prod(count) if isinstance(count, tuple) else count) * np.dtype(dtype).itemsize
    step = _HUGE_PAGE if size > _HUGE_PAGE // 2 else CACHE_LINE
    memory = np.zeros(size + 2 * step, np.uint8)
    start = -memory.ctypes.data % step
    return memory[start : start + size].view(dtype).reshape(count)


def aligned(rows: Table) -> Table:
    """A copy of `rows`, aligned to a cache line."""
    copy = table(len(rows), rows.dtype)
    copy.view(np.uint8)[:] = rows.view(np.uint8)  # numpy would copy records field by field
    return copy


def joined(parts: Iterable[Table], dtype: np.dtype[np.void]) -> Table:
    """The rows of all the parts. They are copied as bytes, since numpy would go field by field."""
    return np.concatenate([np.empty(0, np.uint8), *(part.view(np.uint8) for part in parts)]).view(dtype)


def _register(function: Function, *llvm_attributes: str) -> Function:
    source_of(Path(function.__code__.co_filename))
    if ACCELERATED:
        whole_program.register_kernel(function, llvm_attributes, **_OPTIONS)
    else:
        register_jitable(**_OPTIONS)(function)
    return function


def kernel(function: Function) -> Function:
    """Mark a function as a kernel: it runs compiled when an `entry` calls it, and as plain Python when Python does."""
    return _register(function)


def hot_kernel(function: Function) -> Function:
    """A kernel that the accelerator always inlines."""
    return _register(function, "alwaysinline")


def rare_kernel(function: Function) -> Function:
    """A kernel that the accelerator never inlines."""
    return _register(function, "noinline", "cold")


def entry(function: Function) -> Function:
    """Compile a function so that Python can call it. Its machine code is cached on disk."""
    if numba.config.DISABLE_JIT:
        return function
    copy = cached_copy(Path(function.__code__.co_filename), function.__module__, _COMPILER)
    function.__code__ = function.__code__.replace(co_filename=str(copy))
    njit = whole_program.njit if ACCELERATED else numba.njit
    return cast(Function, njit(function, cache=True, nogil=True, **_OPTIONS))


def unchecked(function: Any) -> Any:
    """An entry's compiled code, without numba's check of argument types (slower than a tick). Call it once first."""
    signatures = getattr(function, "signatures", [])
    return function.compile(signatures[0]) if len(signatures) == 1 else function
