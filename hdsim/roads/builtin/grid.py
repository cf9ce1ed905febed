"""The built-in map `grid`: a closed grid of avenues, with lights wherever three or four meet."""

import re

from hdsim.errors import InputError
from hdsim.roads.builtin.layout import Layout
from hdsim.roads.builtin.streets import AVENUE, Edge, Node, street_layout

BLOCK = 200.0  # m
SIZES = range(2, 61)
DEFAULT_SIZE = 4


def grid_named(name: str) -> Layout:
    """`grid`, or `grid:NxM` for N junctions from west to east and M from south to north."""
    _, colon, size = name.partition(":")
    if not colon:
        return grid(DEFAULT_SIZE, DEFAULT_SIZE)
    counts = re.fullmatch(r"\s*(\d{1,9})\s*[xX×]\s*(\d{1,9})\s*", size)
    if counts is None or any(int(count) not in SIZES for count in counts.groups()):
        raise InputError(
            f"The map '{name}' should be grid:NxM, such as grid:4x3, with N and M from {SIZES[0]} to {SIZES[-1]}."
        )
    return grid(int(counts[1]), int(counts[2]))


def grid(columns: int, rows: int) -> Layout:
    def node(column: int, row: int) -> Node:
        is_corner = column in (0, columns - 1) and row in (0, rows - 1)
        return Node(column * BLOCK, row * BLOCK, "corner" if is_corner else "lights")

    edges = [
        Edge(node(column, row), node(column + east, row + north), AVENUE)
        for row in range(rows)
        for column in range(columns)
        for east, north in ((1, 0), (0, 1))
        if column + east < columns and row + north < rows
    ]
    return street_layout(f"grid:{columns}x{rows}", edges)
