"""Lays rows of text out as a table for the terminal."""

from collections.abc import Sequence
from io import StringIO
from itertools import zip_longest

from rich import box
from rich.console import Console
from rich.table import Column, Table


def render_grid(grid: Sequence[Sequence[str]]) -> str:
    """Columns of figures are set to the right, and the first and those of words to the left."""
    columns = [
        Column(name, justify="right" if number and not all(cell[:1].isalpha() for cell in cells) else "left")
        for number, (name, *cells) in enumerate(zip_longest(*grid, fillvalue=""))
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in grid[1:]:
        table.add_row(*row)
    page = StringIO()
    Console(file=page, width=1000, markup=False, emoji=False, color_system=None, force_jupyter=False).print(table)
    return "\n".join(line.rstrip() for line in page.getvalue().replace("─", "-").splitlines())
