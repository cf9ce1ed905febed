import gzip
import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hdsim.errors import InputError
from hdsim.roads.load import load_map
from hdsim.routes.generate import generate_routes
from hdsim_sim.replay import replay
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from support.episodes import run_and_save

WITH_STACK = {"stack": "basic", "traffic": "mixed", "vehicles": 20, "duration": 30.0, "after_collision": "continue"}


def run(folder, **options):
    settings = EpisodeSettings(**options)
    route = generate_routes(load_map(settings.map), 1, 0)[0] if settings.stack else None
    return run_and_save(EpisodeSpec(settings, route), folder)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("episode")
    run(folder, **WITH_STACK)
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "moved")


def change_json(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def change_column(path, name, change):
    columns = pq.read_table(path)
    values = change(columns[name].to_numpy().copy(), columns["t"].to_numpy())
    pq.write_table(columns.set_column(columns.column_names.index(name), name, pa.array(values)), path)


def test_the_same_seed_gives_the_same_episode(original, tmp_path):
    saved = SavedEpisode(original).summary["trace_hash"]
    assert run(tmp_path / "again", **WITH_STACK)["trace_hash"] == saved
    for name in ("events.jsonl", "timeline.json", "trajectories.parquet", "controls.parquet", "lights.parquet"):
        assert (tmp_path / "again" / name).read_bytes() == (original / name).read_bytes()
    assert run(tmp_path / "other", **WITH_STACK, seed=1)["trace_hash"] != saved


@pytest.mark.parametrize("options", [WITH_STACK, {"map": "highway", "traffic": "mixed", "vehicles": 150}])
def test_recording_and_reporting_progress_do_not_change_an_episode(options, tmp_path):
    recorded, shares = run(tmp_path / "recorded", **options), []
    settings, route = EpisodeSettings(**options, record=False), SavedEpisode(tmp_path / "recorded").route
    assert (
        run_and_save(EpisodeSpec(settings, route), tmp_path / "bare", progress=shares.append)["trace_hash"]
        == recorded["trace_hash"]
    )
    assert [path.name for path in (tmp_path / "bare").iterdir()] == ["episode.json"]
    assert shares == sorted(shares) and shares[0] == 0.0 and 0.5 < shares[-1] <= 1.0
    with pytest.raises(InputError, match="--no-record"):
        replay(tmp_path / "bare")


@pytest.mark.parametrize("start", [0.0, 0.04, 12.3, 30.0])
def test_a_moved_episode_replays_from_any_time(folder, start):
    assert replay(folder, start) == {"format": 1, "identical": True, "first_differing_tick": None}


def test_a_replay_resumed_midway_is_identical_for_ten_minutes(tmp_path):
    run(tmp_path, traffic="mixed", fleet="urban", vehicles=40, duration=700.0)
    assert {"lapse", "collision", "leave", "enter"} <= {event["kind"] for event in SavedEpisode(tmp_path).events}
    assert replay(tmp_path, 100.0)["identical"]


@pytest.mark.parametrize(
    "options",
    [
        {"map": "highway", "dt": 0.05, "weather": "rain", "traffic": "everyday", "fleet": "urban"},
        {**WITH_STACK, "stack": "careful", "ego": {"delay": 0.3}, "sensors": {"latency": 0.2, "dropout": 0.2}},
        {"vehicles": 0},
    ],
)
def test_other_settings_replay_too(options, tmp_path):
    run(tmp_path, **options)
    assert replay(tmp_path, 7.0)["identical"]


@pytest.mark.parametrize("start", [0.0, 10.0, 20.0])
@pytest.mark.parametrize("column", ["x", "speed", "length", "t"])
def test_a_changed_trajectory_gives_its_tick(folder, column, start):
    change_column(
        folder / "trajectories.parquet", column, lambda values, t: values + (t == 15.0) * values.dtype.type(1e-3)
    )
    assert replay(folder, start) == {"format": 1, "identical": False, "first_differing_tick": 150}


def test_trajectories_that_end_early_give_the_first_missing_tick(folder):
    pq.write_table(SavedEpisode(folder).trajectories(end=20.0), folder / "trajectories.parquet")
    assert replay(folder)["first_differing_tick"] == 201


def test_a_changed_control_shows_in_the_next_tick(folder):
    change_column(folder / "controls.parquet", "steer", lambda values, t: values + 0.01 * (t == 2.0))
    assert replay(folder)["first_differing_tick"] == 21


def test_an_added_intervention_gives_its_tick(folder):
    leave = {"kind": "leave", "tick": 3, "actor": 5, "reason": "added"}
    change_json(folder / "timeline.json", lambda timeline: timeline["interventions"].append(leave))
    assert replay(folder)["first_differing_tick"] == 3


def test_a_changed_driver_is_noticed(folder):
    change_json(folder / "timeline.json", lambda timeline: timeline["interventions"][3].update(style="normal"))
    assert replay(folder)["first_differing_tick"] <= 10


def test_a_changed_hash_gives_the_last_tick(folder):
    change_json(folder / "episode.json", lambda summary: summary.update(trace_hash="0" * 16))
    assert replay(folder)["first_differing_tick"] == 300


@pytest.mark.parametrize("start", [-1.0, 30.1, float("nan")])
def test_a_start_outside_the_episode_is_refused(original, start):
    with pytest.raises(InputError, match=f"'{start:g}'.*30 s"):
        replay(original, start)


@pytest.mark.parametrize("damage", ["missing", "empty", "cut off", "other JSON"])
@pytest.mark.parametrize(
    "name", ["episode.json", "timeline.json", "route.json", "controls.parquet", "trajectories.parquet", "*.xodr.gz"]
)
def test_a_damaged_file_is_named(folder, name, damage):
    (path,) = folder.glob(name)
    content = path.read_bytes()
    path.write_bytes({"cut off": content[: len(content) // 2], "other JSON": b"[1]"}.get(damage, b""))
    if damage == "missing":
        path.unlink()
    with pytest.raises(InputError, match=path.name):
        replay(folder)


@pytest.mark.parametrize(
    "change",
    [
        lambda entries: entries[3].update(tick="soon"),
        lambda entries: entries[3].update(kind="teleport"),
        lambda entries: entries[3].update(actor=2**40),
        lambda entries: entries[3]["body"].update(kind="tank"),
        lambda entries: entries[3]["pose"].update(x="far"),
        lambda entries: entries[3]["pose"].update(x=float("nan")),
        lambda entries: entries[3].pop("pose"),
        lambda entries: entries.append(entries[3]),
        lambda entries: entries.extend(entries[3] | {"actor": 1000 + n} for n in range(200)),
        lambda entries: entries.append({"kind": "lapse", "tick": 3, "actor": 5, "duration": None}),
    ],
)
def test_a_timeline_that_makes_no_sense_is_named(folder, change):
    change_json(folder / "timeline.json", lambda timeline: change(timeline["interventions"]))
    with pytest.raises(InputError, match=r"timeline\.json"):
        replay(folder)


@pytest.mark.parametrize(
    "change",
    [
        lambda summary: summary.update(format=2),
        lambda summary: summary.update(ticks=None),
        lambda summary: summary.update(ticks=float("inf")),
        lambda summary: summary.pop("map"),
        lambda summary: summary.pop("route"),
        lambda summary: summary["settings"].update(dt=0),
        lambda summary: summary["programs"]["aggressive+drunk"]["personality"][0].update(amount=99),
    ],
)
def test_a_summary_that_makes_no_sense_is_named(folder, change):
    change_json(folder / "episode.json", change)
    with pytest.raises(InputError, match=r"episode\.json"):
        replay(folder)


@pytest.mark.parametrize(
    "values", [{"lanes": [10**6]}, {"lanes": [-7]}, {"lanes": []}, {"points": [[0, 0, 0]]}, {"points": [1, 2]}]
)
def test_a_route_that_is_not_on_the_map_is_named(folder, values):
    change_json(folder / "route.json", lambda route: route.update(values))
    with pytest.raises(InputError, match=r"route\.json"):
        replay(folder)


def test_another_map_is_refused(folder):
    (path,) = folder.glob("*.xodr.gz")
    path.write_bytes(gzip.compress(load_map("roundabout").opendrive.encode()))
    with pytest.raises(InputError, match="not the map"):
        replay(folder)


@pytest.mark.parametrize("line", ['{"t": 1.0, "kind": "lap', "[1]", '{"t": 1.0}'])
def test_a_damaged_event_is_named(folder, line):
    (folder / "events.jsonl").write_text(line)
    with pytest.raises(InputError, match=r"events\.jsonl"):
        _ = SavedEpisode(folder).events


def test_the_files_agree_with_each_other(original):
    episode = SavedEpisode(original)
    rows, summary = episode.trajectories().to_pydict(), episode.summary
    assert list(rows)[:11] == ["t", "id", "kind", "x", "y", "z", "heading", "speed", "length", "width", "style"]
    assert sorted(set(rows["t"])) == [tick / 10 for tick in range(301)]
    speeds = [abs(speed) for t, speed in zip(rows["t"], rows["speed"], strict=True) if t < 30.0]
    assert (summary["vehicle_steps"], summary["mean_speed"]) == (len(speeds), pytest.approx(sum(speeds) / len(speeds)))
    assert set(rows["style"]) == {"stack", *summary["programs"]}
    assert set(episode.trajectories(1.0, 1.2)["t"].to_pylist()) == {1.0, 1.1, 1.2}
