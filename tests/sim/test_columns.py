"""Our own conversions must give what pyarrow's do."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hdsim.recording.parquet import arrow_table, named, read_parquet, to_numpy

ROWS = np.zeros(21, [("flag", "?"), ("small", "i1"), ("id", "i4"), ("x", "f4"), ("t", "f8")])
for name in ROWS.dtype.names:
    ROWS[name] = np.random.default_rng(0).integers(-3, 4, len(ROWS))
COLUMNS = {name: ROWS[name] for name in ROWS.dtype.names}  # with gaps between their values, as in a trace


@pytest.mark.parametrize("count", [0, 1, 21])
def test_a_table_is_the_one_that_pyarrow_makes(count):
    columns = {name: values[:count] for name, values in COLUMNS.items()}
    assert arrow_table(columns) == pa.table(columns)


def test_codes_become_their_names():
    assert named(np.array([2, 0, 1, 2], "i1"), ["", "müde", "car"]).to_pylist() == ["car", "", "müde", "car"]
    assert named(np.zeros(0, "i4"), []) == pa.array([], pa.string())


@pytest.mark.parametrize(("start", "length"), [(0, 0), (3, 9), (13, 20)])
def test_a_column_in_several_parts_is_the_array_that_pyarrow_makes(start, length):
    table = pa.table(COLUMNS | {"text": [*"abcdefg"] * 3, "gaps": [1.0, None, 2.0] * 7})
    for column in pa.concat_tables([table, table]).slice(start, length).columns:
        assert to_numpy(column).dtype == column.to_numpy().dtype
        np.testing.assert_array_equal(to_numpy(column), column.to_numpy())


@pytest.mark.parametrize("least", [-9, 3, 9])
def test_rows_are_chosen_as_pyarrow_chooses_them(tmp_path, least):
    path = tmp_path / "rows.parquet"
    pq.write_table(pa.table(COLUMNS), path, row_group_size=4)
    expected = pq.read_table(path, columns=["x", "flag"], filters=[("t", ">=", least)])
    assert read_parquet(path, ["x", "flag"], where=("t", lambda t: t >= least)) == expected
    with pytest.raises(KeyError, match="absent"):
        read_parquet(path, ["x", "absent"])
