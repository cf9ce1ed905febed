"""The trajectories as CSV."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import CSVWriter, WriteOptions
from pyarrow.parquet import ParquetFile

from hdsim.recording.episode import TRAJECTORIES_FILE, Episode


def write_csv(episode: Episode, path: Path) -> None:
    with episode.reading(TRAJECTORIES_FILE) as source:
        file = ParquetFile(source)
    with path.open("wb") as out:
        out.write((",".join(file.schema_arrow.names) + "\n").encode())
        with CSVWriter(out, file.schema_arrow, write_options=WriteOptions(include_header=False)) as writer:
            for batch in _batches(episode, file):
                writer.write(pa.record_batch([_as_text(column) for column in batch.columns], schema=batch.schema))


def _batches(episode: Episode, file: ParquetFile) -> Iterator[pa.RecordBatch]:
    with episode.reading(TRAJECTORIES_FILE):
        yield from file.iter_batches()


def _as_text(column: pa.Array) -> pa.Array:
    """A style is named by its user, and a spreadsheet would run one that looks like a formula."""
    return pc.replace_substring_regex(column, r"^([=+\-@\t\r])", r"'\1") if column.type == pa.string() else column
