"""Writes an episode's tables as Parquet, and holds its trajectories until then."""

import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hdsim.engine.kinds import KIND_NAMES
from hdsim.io.files import replacing
from hdsim.jit import Table
from hdsim.recording.columns import RowFilter, arrow_table, named, read_parquet, select

NUMBERS = ("x", "y", "z", "heading", "speed", "length", "width")
MORE_NUMBERS = ("accel", "steer", "indicator", "wrecked", "cause_actor")
SMOOTH = ["x", "y", "z", "heading", "speed", "accel", "steer"]  # columns that compress best byte by byte
ROWS_IN_MEMORY = 80_000  # about 8 MB, and more than most episodes of a campaign have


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
