"""The right answer to each kind of input that once ended in a traceback, a hang or a want of memory."""

import json
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hdsim.errors import InputError
from hdsim.io.json_input import read_json
from hdsim.roads.footways.crossings import footways_of
from hdsim.routes.leaderboard import read_route_file
from hdsim_agents_lab.monitor.model import load_monitor
from hdsim_drivers.llm.cache import ReplyCache
from hdsim_evaluation.campaign_file import read_campaign
from hdsim_sim.replay import replay
from hdsim_sim.saved_episode import SavedEpisode, this_version
from hdsim_viewer.export.api import export
from support.campaigns import summary
from support.episodes import write_page_of
from support.opendrive import build, cubic, geometry, lane, noted, road, section

STREET = section(lane(-1), lane(1), lane(-2, 2, "sidewalk"), lane(2, 2, "sidewalk"))


@pytest.fixture
def examples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "formats" / "format_1", tmp_path / "copy"))


def put(name, place, value):
    """`place` is dotted. In a file of lines, it starts with the line's index."""
    path, (*keys, last) = Path(name), (int(key) if key.isdigit() else key for key in place.split("."))
    by_line = path.suffix == ".jsonl"
    inner = top = list(map(json.loads, path.read_text().splitlines())) if by_line else json.loads(path.read_text())
    for key in keys:
        inner = inner[key]
    inner[last] = value
    path.write_text("\n".join(map(json.dumps, top if by_line else [top])))


@pytest.mark.parametrize(
    "absurd",
    [
        {"plan": geometry(50) + geometry(50, at=9e11 + 0j, s=50)},
        {"lanes": cubic("laneOffset", 400) + STREET, "shape": '<arc curvature="1"/>'},
    ],
    ids=["jump", "swing"],
)
def test_a_lane_far_longer_than_its_road_is_left_out(absurd):
    road_map = build(road(1, 100, STREET, at=900j), road(2, 100, **{"lanes": STREET} | absurd))
    assert noted(road_map, "ignored", "absurd", "road 2") and set(road_map.lane_places) == {"1"}
    assert np.abs(footways_of(road_map).nodes["y"] - 900).max() < 5


def test_an_absurd_sidewalk_on_a_road_of_its_own_is_left_out():
    wild = section(lane(-1, cubic("width", 2, 9e9), "border"), lane(-2, 2, "sidewalk"))
    alone, both = build(road(1, 100, STREET)), build(road(1, 100, STREET), road(2, 100, wild, at=900j))
    assert len(footways_of(both).nodes) == len(footways_of(alone).nodes) > 100


def test_a_heap_of_lanes_is_refused():
    with pytest.raises(InputError, match=r"'test' has about 4\d\d lanes on top of each other at x=\d+, y=-2, road '0'"):
        build(*(road(number, 30, junction="J") for number in range(400)))


def test_a_small_file_takes_little_memory_whatever_the_limit(tmp_path):
    (path := tmp_path / "a.json").write_text('["half a pair: \\ud800", "a whole one: \\ud83d\\ude97"]')
    read_json(path, 2**30)  # the first call loads the detector of encodings
    tracemalloc.start()
    try:
        assert read_json(path, 2**30) == ["half a pair: ?", "a whole one: \U0001f697"]
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def as_of_this_release():
    """Another release may have numbered the lanes and lights otherwise, so its are not held to the map."""
    put("episode/episode.json", "versions.hdsim", this_version())


@pytest.mark.usefixtures("examples")
class TestStoredFiles:
    @pytest.mark.parametrize(
        ("name", "place", "value", "message"),
        [
            ("episode.json", "ticks", 2**31 - 1, "2147483647 ticks of 0.1 s do not make"),
            ("episode.json", "measures", None, "measures is None"),
            ("episode.json", "measures.infractions.red_light", 10**9, "red_light is 1000000000"),
            ("episode.json", "map.file", "../pairs.csv", "map.file is '../pairs.csv'"),
            ("episode.json", "settings.ego.delay", 1e9, "ego.delay is 1000000000.0"),
            ("episode.json", "wall_s", 1e999, "Infinity is not a finite number"),
            ("events.jsonl", "1.actors", [0], r"line 2 is damaged: a collision has two actors"),
            ("events.jsonl", "1.t", 1e6, "line 2: t is 1000000.0. The episode lasts only"),
            ("findings.json", "failures.0.type", "../up", "failures.0.type is '../up'"),
            ("findings.json", "failures.0.evidence.ghost.x", [], "ghost: its lists should have one length"),
            ("route.json", "point_lanes.3", 12, "its lanes are not those of the map"),
            ("route.json", "lanes.0", 2**32 + 1, "lanes.0 is 4294967297"),
            ("timeline.json", "interventions.2.way", [12], "lanes that the map lacks"),
            ("timeline.json", "interventions.2.way", [2**32 + 1], "interventions.2.way.0 is 4294967297"),
            ("timeline.json", "interventions.2.style", "sleepy", "Unknown trait 'sleepy'"),
            ("timeline.json", "interventions.2.actor", -1, "interventions.2.actor is -1"),
            ("timeline.json", "interventions.2.severity", -1, "interventions.2.severity is -1"),
            ("timeline.json", "interventions.2.pose.speed", 1e308, "interventions.2.pose: a pose is within"),
            ("timeline.json", "interventions.2.body.length", -4, "interventions.2.body: a body is of a known kind"),
            (
                "timeline.json",
                "interventions.1",
                {"kind": "setlight", "tick": 0, "signal": 3, "state": "red", "seconds": 1},
                "no light 3",
            ),
        ],
    )
    def test_a_document_is_refused_with_its_place(self, name, place, value, message):
        as_of_this_release()
        put(f"episode/{name}", place, value)
        with pytest.raises(InputError, match=f"'episode/{name}'.*{message}"):
            write_page_of(Path("episode"), Path("report.html"))
            replay("episode")

    @pytest.mark.parametrize(
        ("name", "column", "value", "message"),
        [
            ("trajectories", "x", np.nan, "its column 'x' holds nan, and should be finite"),
            ("trajectories", "x", None, "its column 'x' has gaps"),
            ("trajectories", "kind", "tank", "its column 'kind' holds 'tank'"),
            ("trajectories", "t", 3.0, r"actor \d goes from 3 s to 0.1 s"),
            ("lights", "signal_id", "Z", "the map has no light 'Z'"),
            ("controls", "indicator", 9, "its column 'indicator' holds 9, and should be from -1 to 1"),
        ],
    )
    def test_a_table_is_refused_with_its_column(self, name, column, value, message):
        as_of_this_release()
        columns = pq.ParquetFile(path := f"episode/{name}.parquet").read().to_pydict()
        columns[column][0] = value
        pq.write_table(pa.table(columns), path)
        with pytest.raises(InputError, match=f"'{path}' is damaged: {message}"):
            write_page_of(Path("episode"), Path("report.html"))
            replay("episode")

    def test_a_collision_of_the_stack_needs_its_type(self):
        (path := Path("episode/events.jsonl")).write_text(path.read_text().replace('"type"', '"tape"'))
        with pytest.raises(InputError, match=r"events\.jsonl', line 2 is damaged: it has no type"):
            export("episode", out="crash.gif")

    def test_controls_that_end_early_are_refused(self):
        pq.write_table(pq.ParquetFile(path := "episode/controls.parquet").read().slice(0, 9), path)
        with pytest.raises(InputError, match=r"controls\.parquet' is damaged: it has 9 rows for \d+ ticks"):
            replay("episode")

    def test_a_flipped_bit_is_not_read_as_a_number(self):
        path = Path("episode/trajectories.parquet")
        chunk, content = pq.ParquetFile(path).metadata.row_group(0).column(3), bytearray(path.read_bytes())
        content[chunk.data_page_offset + chunk.total_compressed_size - 20] ^= 1
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"trajectories\.parquet' is damaged: .*checksum"):
            export("episode", out="rows.csv")

    def test_a_count_of_vehicles_does_not_decide_the_memory(self):
        put("traffic/episode.json", "settings.vehicles", 2**31 - 1)
        assert 2000 < SavedEpisode("traffic").settings.vehicles < 2100

    def test_an_episode_that_the_simulator_lost_has_nothing_to_export(self):
        Path("episode/episode.json").write_text(json.dumps(summary()))
        with pytest.raises(InputError, match="'episode' has no recording: the simulator failed"):
            export("episode", out="crash.gif")

    @pytest.mark.parametrize("path", ["a\nb", "a\0b", "t" * 5000], ids=["line", "null", "long"])
    def test_a_campaign_names_only_folders_that_can_exist(self, path):
        put("campaign/campaign.json", "episodes.0.path", path)
        with pytest.raises(InputError, match=r"campaign\.json': episodes\.0\.path is"):
            read_campaign("campaign")

    @pytest.mark.parametrize(("key", "value"), [("calls", -1), ("probabilities", {"go": -300, "wait": 0.8})])
    def test_a_senseless_reply_is_not_taken_from_the_cache(self, key, value):
        [path], cache = Path("replies").glob("*/*.json"), ReplyCache(Path("replies"))
        assert cache.read(path.stem).text == "wait"
        put(path, key, value)
        assert cache.read(path.stem) is None

    @pytest.mark.parametrize(("factor", "message"), [(1e300, "'weights' should be finite"), (1j, "Cannot cast")])
    def test_a_monitor_that_would_give_no_score_is_refused(self, factor, message):
        with np.load(path := "monitor/monitor.npz") as saved:
            arrays = dict(saved)
        np.savez(path, **arrays | {"weights": arrays["weights"].astype(float) * factor})
        with pytest.raises(InputError, match=f"monitor.npz' cannot be used: {message}"):
            load_monitor("monitor")

    def test_a_route_has_a_name_that_can_be_printed(self):
        (path := Path("routes.xml")).write_text(path.read_text().replace("east", "e" * 5000))
        with pytest.raises(InputError, match=r"routes\.xml': 'e+ is not a name of up to 200"):
            read_route_file(path)
