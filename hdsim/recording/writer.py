"""Writing the tables of an episode folder."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hdsim.engine.kinds import KIND_NAMES
from hdsim.io.files import replacing
from hdsim.jit import Table
from hdsim.recording.columns import arrow_table, named

NUMBERS = ("x", "y", "z", "heading", "speed", "length", "width")
MORE_NUMBERS = ("accel", "steer", "indicator", "wrecked", "cause_actor")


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


class TableStream(ExitStack):
    """A Parquet file written a part at a time, which appears only when the `with` block ends well."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._writer: pq.ParquetWriter | None = None

    def append(self, part: pa.Table) -> None:
        if self._writer is None:
            smooth = ["x", "y", "z", "heading", "speed", "accel", "steer"]
            writer = pq.ParquetWriter(
                self.enter_context(replacing(self._path)),
                part.schema,
                compression="zstd",
                use_dictionary=[name for name in part.column_names if name not in smooth],
                use_byte_stream_split=smooth,
                write_statistics=["t"],
                write_page_checksum=True,
            )
            self._writer = self.enter_context(writer)
        self._writer.write_table(part)
