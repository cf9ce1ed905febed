import csv
from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from PIL import Image, ImageSequence
from typer.testing import CliRunner

from hdsim_cli.main import app
from hdsim_viewer.export import animation
from hdsim_viewer.export.frames import HEADER, TONES, VIEW_HEIGHT
from support import scenes
from support.recorded import GLANCING, record


@pytest.fixture(autouse=True)
def few_frames(monkeypatch, tmp_path):
    monkeypatch.setattr(animation, "FRAME_SECONDS", 0.5)
    monkeypatch.chdir(tmp_path)


def export(*args):
    return CliRunner().invoke(app, ["export", *map(str, args)])


def columns_of(picture, tone):
    """The x of each pixel of a tone, below the title."""
    view = np.asarray(picture.convert("RGB"), int)[HEADER : HEADER + VIEW_HEIGHT]
    return np.nonzero(np.abs(view - 255 * np.array(to_rgb(TONES[tone]))).max(axis=2) < 3)[1]


def test_the_csv_holds_every_row_exactly_and_no_formula(crash):
    assert export(crash.folder, "--format", "CSV", "--out", "new/rows.txt").exit_code == 0
    with Path("new/rows.txt").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    saved = crash.trajectories()
    assert list(rows[0]) == saved.column_names
    assert [float(row["x"]) for row in rows] == saved["x"].to_pylist()
    assert {row["style"] for row in rows} == {"stack", "none", f"'{GLANCING}"}


def test_the_gif_shows_the_truth_the_perception_and_the_cause(crash):
    assert export(crash.folder, "--out", "crash.gif").stdout == "crash.gif\n"
    with Image.open("crash.gif") as gif:
        first = columns_of(gif, "other").mean()
        assert gif.n_frames > 5 and first < columns_of(gif, "stack").mean()
        assert len(columns_of(gif, "perceived")) > 100
        gif.seek(gif.n_frames - 1)
        assert columns_of(gif, "other").mean() > first + 100
        assert (np.asarray(gif.convert("L"))[HEADER + VIEW_HEIGHT + 2 :] > 150).sum() > 500


def test_the_gif_plays_on_after_the_impact_with_the_reference_driver(overrun):
    assert export(overrun.folder, "--out", "crash.gif").exit_code == 0
    with Image.open("crash.gif") as gif:
        shown = [
            (len(columns_of(each, "stack")), len(columns_of(each, "ghost"))) for each in ImageSequence.Iterator(gif)
        ]
    assert shown[0][0] > 1000 > shown[-1][0] and shown[-1][1] > 10


def test_an_empty_road_can_be_animated(tmp_path):
    episode = record(tmp_path / "empty", scenes.straight(), [], {}, duration=1)
    assert export(episode.folder).stdout == "empty.gif\n"
    with Image.open("empty.gif") as gif:
        assert len(columns_of(gif, "asphalt")) > 1000


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["--format", "mp4"], "--format 'mp4' is not known"),
        (["--out", "a.mp4"], "--out 'a.mp4' does not tell the format"),
        (["--at", "99"], "--at '99' is outside the episode"),
        (["--at", "nan"], "'nan'"),
        (["--format", "csv", "--at", "1"], "means nothing to --format csv"),
        (["--format", "csv", "--out", "."], "is a folder"),
    ],
)
def test_bad_flags_are_refused_and_nothing_is_written(crash, tmp_path, args, said):
    result = export(crash.folder, *args)
    assert (result.exit_code, said in result.output, list(tmp_path.iterdir())) == (2, True, [])
