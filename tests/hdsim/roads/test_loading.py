import csv
import gc
import hashlib
import json
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from typer.testing import CliRunner

from hdsim.errors import InputError
from hdsim.roads import load
from hdsim.roads.build import compiler
from hdsim.roads.load import load_map, map_from_text
from hdsim.roads.plot import draw_roads
from hdsim.roads.tables import CONFLICT, LANE, POINT, SIGNAL
from hdsim_cli.main import app
from support.opendrive import build, check_tables, crossroads, cubic, document, lane, road, section

TEXT = document(*crossroads(wide="WSEN"))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HDSIM_CACHE", str(tmp_path / "cache"))
    load._load.cache_clear()
    return tmp_path / "cache"


def afresh(text=TEXT, signals="auto"):
    load._load.cache_clear()
    return map_from_text(text, "cross", signals)


def test_the_cache_gives_the_same_arrays_without_compiling(cache, monkeypatch):
    compiled = afresh()
    monkeypatch.delattr(compiler, "compile_map")
    cached = afresh()
    assert cached.digest == hashlib.sha256(TEXT.encode()).hexdigest()
    assert {**vars(cached), "roads": None} == {**vars(compiled), "roads": None}
    for one, two, dtype in zip(
        compiled.roads, cached.roads, (LANE, POINT, "i4", CONFLICT, SIGNAL, "i4", "i4"), strict=True
    ):
        assert one.tobytes() == two.tobytes()
        for array in (one, two):
            assert array.dtype == dtype and array.dtype.isalignedstruct == np.dtype(dtype).isalignedstruct
            assert array.flags.writeable and array.flags.c_contiguous and array.flags.aligned


def test_the_cache_is_keyed_on_content_and_signals(cache):
    found = afresh(), afresh(signals="none"), afresh(document(*crossroads()))
    assert [len(road_map.signal_ids) for road_map in found] == [4, 0, 0]


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:5000], lambda data: data[:5000] + b"junk" + data[5004:]]
)
def test_a_corrupt_cache_is_rebuilt(cache, damage):
    expected = afresh().roads.lanes.tobytes()
    (path,) = cache.glob("maps/*")
    path.write_bytes(damaged := damage(path.read_bytes()))
    assert afresh().roads.lanes.tobytes() == expected
    assert path.read_bytes() != damaged


def test_an_unwritable_cache_costs_only_time(cache):
    cache.write_text("a file in the folder's place")
    assert afresh().junction_ids == ["J"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        ("", "is empty"),
        (TEXT[:900], "is cut off"),
        ("<routes/>", "not an OpenDRIVE map"),
        ("<OpenDRIVE/>", "no driving lane"),
    ],
)
def test_an_unusable_file_is_refused_by_name(tmp_path, content, cause):
    path = tmp_path / "bad.xodr"
    if content is not None:
        path.write_text(content)
    for command in ("lanes", "check"):
        result = CliRunner().invoke(app, ["map", command, str(path)])
        assert result.exit_code == 2 and str(path) in result.output and cause in result.output


def test_misspelt_names_get_a_suggestion():
    with pytest.raises(InputError, match=r"'higway'.*Did you mean 'highway'"):
        load_map("higway")
    with pytest.raises(InputError, match=r"'atuo'.*Did you mean 'auto'"):
        load_map("highway", "atuo")


@pytest.mark.parametrize("name", ["town", "highway", "roundabout", "grid:3x2"])
def test_built_in_maps_need_no_repair(name):
    road_map = load_map(name)
    check_tables(road_map)
    assert {note.level for note in road_map.notes} == {"found"}


def test_map_lanes_is_exact(tmp_path):
    path = tmp_path / "a.xodr"
    lanes = section(lane(1), lane(-1, 2, "sidewalk")) + section(lane(-1, cubic("width", 3, 0.2)), s=7.5)
    path.write_text(
        document(road(4, 15, lanes, extra=f"<elevationProfile>{cubic('elevation', 1, 0.1)}</elevationProfile>"))
    )
    header, *rows = csv.reader(CliRunner().invoke(app, ["map", "lanes", str(path), "--step", "5"]).stdout.splitlines())
    assert header == ["road", "section", "lane", "s", "x", "y", "z", "heading"]
    slope = -np.arctan(0.1)
    expected = [
        (4, 0, 1, 0, 0, 1.75, 1, np.pi),
        (4, 0, 1, 5, 5, 1.75, 1.5, np.pi),
        (4, 1, -1, 7.5, 7.5, -1.5, 1.75, slope),
        (4, 1, -1, 12.5, 12.5, -2, 2.25, slope),
    ]
    assert np.array(rows, float) == pytest.approx(np.array(expected), abs=1e-5)
    assert CliRunner().invoke(app, ["map", "lanes", str(path), "--step", "0"]).exit_code == 2


@pytest.mark.parametrize(("command", "needless"), [("lanes", "numba"), ("check", "shapely")])
def test_map_commands_import_only_what_they_need(cache, command, needless):
    load_map("roundabout")
    program = (
        "import sys; from hdsim_cli.main import app; "
        f"app(['map', '{command}', 'roundabout'], standalone_mode=False); print(*sys.modules, file=sys.stderr)"
    )
    imported = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stderr.split()
    assert "hdsim.roads.load" in imported
    assert not {needless, "matplotlib", "scipy.spatial"} & set(imported)


def test_garbage_is_collected_again_after_a_map_is_refused():
    with pytest.raises(InputError):
        build()
    assert gc.isenabled()


def test_map_check_and_plot(tmp_path):
    path, picture = tmp_path / "cross.xodr", tmp_path / "cross.png"
    path.write_text(TEXT)
    report = json.loads(CliRunner().invoke(app, ["map", "check", str(path), "--json"]).stdout)
    assert (report["format"], report["lanes"], report["junctions"], report["lights"]) == (1, 32, 1, 4)
    plot = ["map", "plot", str(path), "--out", str(picture), "--junction", "J"]
    assert [CliRunner().invoke(app, plot).exit_code for _ in range(2)] == [0, 2]
    assert len(np.unique(imread(picture)[::4, ::4, :3].reshape(-1, 3), axis=0)) > 10


@pytest.mark.parametrize(("window", "count"), [(None, 2), ((0, -10, 50, 10), 1), ((500, 500, 510, 510), 0)])
def test_only_roads_in_the_window_are_drawn(window, count):
    axes = Figure().subplots()
    draw_roads(axes, build(road(1), road(2, at=100j)), window)
    assert len(axes.collections[0].get_paths()) == count
