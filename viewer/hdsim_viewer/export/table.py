"""The trajectories as CSV."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import CSVWriter, WriteOptions

from hdsim.recording.files import TRAJECTORIES_FILE
from hdsim_sim.saved_episode import SavedEpisode


def write_csv(episode: SavedEpisode, path: Path) -> None:
    batches = episode.batches(TRAJECTORIES_FILE)
    schema = next(batches).schema
    with path.open("wb") as out:
        out.write((",".join(schema.names) + "\n").encode())
        with CSVWriter(out, schema, write_options=WriteOptions(include_header=False)) as writer:
            for batch in batches:
                writer.write(pa.Table.from_arrays([_as_text(column) for column in batch.columns], schema=schema))


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A style is named by its user, and a spreadsheet would run one that looks like a formula."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_boolean(column.type):
        return column
    return pc.replace_substring_regex(column.cast(pa.string()), r"^([=+\-@\t\r])", r"'\1").cast(column.type)
