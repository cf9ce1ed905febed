"""A spatial hash of lane points, whose size follows the length of the roads and not the area that they span."""

import math

import numpy as np

from hdsim.jit import Ints, Table, kernel

CELL = 6.0  # m; a search of three by three cells finds every point within this distance


@kernel
def cell_of(coordinate: float, size: float) -> int:
    return math.floor(coordinate / size)


@kernel
def bucket_of(column: int, row: int, bucket_count: int) -> int:
    """The hash bucket of a cell, or of arrays of cells. `bucket_count` is a power of two."""
    return (column * 7919 + row) & (bucket_count - 1)


def index_points(points: Table) -> tuple[Ints, Ints]:
    """`cell_start` and `cell_points`: bucket b holds cell_points[cell_start[b] : cell_start[b + 1]]."""
    bucket_count = 1 << max(len(points) // 2, 64).bit_length()
    columns, rows = (np.floor(points[axis] / CELL).astype(np.int64) for axis in "xy")
    buckets = np.asarray(bucket_of(columns, rows, bucket_count))
    starts = np.concatenate([[0], np.cumsum(np.bincount(buckets, minlength=bucket_count))])
    return starts.astype(np.int32), np.argsort(buckets, kind="stable").astype(np.int32)
