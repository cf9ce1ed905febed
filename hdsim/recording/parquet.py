"""Reads and writes an episode's tables as Parquet, and converts their columns between numpy and Arrow.

None of it imports pandas. Where that is installed, `pa.array`, `to_numpy` and `pq.read_table` each import it, which
takes longer than many episodes do, in every process.
"""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hdsim.engine.kinds import KIND_NAMES
from hdsim.io.files import replacing
from hdsim.jit import Table

RowFilter = tuple[str, Callable[[Table], Table]]  # a column's name, and which of its values are wanted

BATCH_ROWS = 8192

_NUMBERS = {pa.from_numpy_dtype(np.dtype(code)): np.dtype(code) for code in "bhiqBHIQfd"}

NUMBERS = ("x", "y", "z", "heading", "speed", "length", "width")
MORE_NUMBERS = ("accel", "steer", "indicator", "wrecked", "cause_actor")
SMOOTH = ["x", "y", "z", "heading", "speed", "accel", "steer"]  # columns that compress best as split byte streams
ROWS_IN_MEMORY = 80_000  # about 8 MB, and more than most episodes of a campaign have


def arrow_table(columns: Mapping[str, Table | pa.Array]) -> pa.Table:
    return pa.table({name: each if isinstance(each, pa.Array) else _to_arrow(each) for name, each in columns.items()})


def named(codes: Table, names: Sequence[str]) -> pa.Array:
    """A column of text: `names[code]` for each code."""
    encoded = [name.encode() for name in names]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    texts = pa.StringArray.from_buffers(len(names), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))
    return texts.take(_to_arrow(codes))


def to_numpy(column: pa.ChunkedArray) -> Table:
    """As `column.to_numpy()`. The result may be read-only."""
    if pa.types.is_string(column.type):
        return np.array(column.to_pylist(), object)
    if pa.types.is_boolean(column.type) and not column.null_count:
        return to_numpy(column.cast(pa.uint8())).view(bool)
    if column.null_count or (dtype := _NUMBERS.get(column.type)) is None:
        return column.to_numpy()
    filled = (chunk for chunk in column.chunks if len(chunk))
    parts = [np.frombuffer(chunk.buffers()[1], dtype, len(chunk), chunk.offset * dtype.itemsize) for chunk in filled]
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, dtype), *parts])


def select(rows: pa.Table, columns: Sequence[str] | None = None, where: RowFilter | None = None) -> pa.Table:
    wanted = rows.select(list(columns or rows.column_names))
    return wanted if where is None else wanted.filter(_to_arrow(where[1](to_numpy(rows[where[0]]))))


def read_parquet(
    source: Path | IO[bytes],
    columns: Sequence[str] | None = None,
    where: RowFilter | None = None,
    check: Callable[[pa.Schema], None] = lambda schema: None,
) -> pa.Table:
    """Read a Parquet file. With `where`, only the wanted rows and one batch of the others are in memory at a time."""
    with pq.ParquetFile(source, page_checksum_verification=True) as file:
        check(file.schema_arrow)
        names = list(columns or file.schema_arrow.names)
        if where is None:
            return file.read(names).select(names)  # `read` ignores a missing column, but `select` raises
        (key, wanted), parts = where, [file.read_row_groups([], names)]
        for group in range(file.num_row_groups):
            if wanted(to_numpy(file.read_row_group(group, [key], use_threads=False)[key])).any():
                for batch in file.iter_batches(BATCH_ROWS, [group], list({*names, key}), use_threads=False):
                    if len(part := select(pa.Table.from_batches([batch]), names, where)):
                        parts.append(part)
        return pa.concat_tables(parts).select(names)


def _to_arrow(values: Table) -> pa.Array:
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)])


def seconds(tick: int | Table, dt: float) -> Table:
    """Times as people write them: 0.3, not 0.30000000000000004."""
    return np.round(tick * dt, 9)


def trajectory_table(rows: Table, dt: float, styles: Mapping[int, str], causes: Sequence[str]) -> pa.Table:
    ids, places = np.unique(rows["id"], return_inverse=True)
    return arrow_table(
        {
            "t": seconds(rows["tick"], dt),
            "id": rows["id"],
            "kind": named(rows["kind"], KIND_NAMES),
            **{name: rows[name] for name in NUMBERS},
            "style": named(places, [styles[actor] for actor in ids.tolist()]),
            **{name: rows[name] for name in MORE_NUMBERS},
            "cause": named(rows["cause"], causes),
        }
    )


def write_table(path: Path, table: pa.Table) -> None:
    with replacing(path) as scratch:
        pq.write_table(table, scratch, compression="zstd", write_page_checksum=True)


class TableSpool:
    """A table that grows a part at a time. A long one overflows to a nameless Parquet file in `folder`.

    Nothing can be appended once it has been read or saved.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._parts: list[pa.Table] = []
        self._overflow: tuple[IO[bytes], pq.ParquetWriter] | None = None

    def append(self, part: pa.Table) -> None:
        self._parts.append(part)
        if self._overflow is None and sum(map(len, self._parts)) > ROWS_IN_MEMORY:
            file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115 (it lives as long as the spool)
            self._overflow = file, _trajectory_writer(file, part.schema)
            weakref.finalize(self, _close, *self._overflow)
        while self._overflow and self._parts:
            self._overflow[1].write_table(self._parts.pop(0))

    def read(self, columns: Sequence[str] | None = None, where: RowFilter | None = None) -> pa.Table:
        if self._overflow is None:
            return select(pa.concat_tables(self._parts), columns, where)
        return read_parquet(_finished(*self._overflow), columns, where)

    def save(self, path: Path) -> None:
        with replacing(path) as scratch, scratch.open("wb") as file:
            if self._overflow:
                shutil.copyfileobj(_finished(*self._overflow), file)
                return
            with _trajectory_writer(file, self._parts[0].schema) as writer:
                for part in self._parts:
                    writer.write_table(part)


def _finished(file: IO[bytes], writer: pq.ParquetWriter) -> IO[bytes]:
    writer.close()
    file.seek(0)
    return file


def _close(file: IO[bytes], writer: pq.ParquetWriter) -> None:
    _finished(file, writer).close()


def _trajectory_writer(file: IO[bytes], schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        file,
        schema,
        compression="zstd",
        use_dictionary=[name for name in schema.names if name not in SMOOTH],
        use_byte_stream_split=SMOOTH,
        write_statistics=["t"],
        write_page_checksum=True,
    )
