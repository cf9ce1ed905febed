"""Runs from a saved campaign. What the stack's sensors gave is not recorded: a replay makes it again."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from hdsim.errors import InputError
from hdsim.recording.files import CONTROLS_FILE
from hdsim.roads.road_map import RoadMap
from hdsim_agents_lab.monitor.inputs import InputReader
from hdsim_agents_lab.monitor.runs import Run, sequences
from hdsim_evaluation.campaign.document import Row, campaign_folder, read_campaign
from hdsim_sim.forks import TraceCollector
from hdsim_sim.hooks import play
from hdsim_sim.replay import RecordedScript, blank_simulation
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.simulation import Simulation
from hdsim_sim.takeover import watch
from hdsim_sim.timeline import Intervention


def usable_episodes(given: str) -> list[tuple[Path, Row]]:
    """Those in which neither the stack nor the simulator broke down."""
    campaign, folder = read_campaign(given), campaign_folder(given)
    if campaign.flags.get("hand_over"):
        raise InputError(f"--campaign '{given}' ran with --hand-over, so its outcomes are not the stack's own.")
    if not campaign.flags.get("record", True):
        raise InputError(f"--campaign '{given}' ran with --no-record, so its episodes without a collision are gone.")
    return [(folder / row.path, row) for row in campaign.episodes if not row.broke_off]


def recorded_runs(episodes: list[tuple[Path, Row]]) -> Iterator[Run]:
    maps: dict[tuple[str, str], RoadMap] = {}  # unpacking one takes longer than a replay
    for folder, row in episodes:
        episode = SavedEpisode(folder)
        episode.require_recording()
        key = episode.summary["map"]["digest"], episode.summary["settings"]["signals"]
        maps[key] = maps.get(key) or episode.road_map
        if episode.summary.get("route"):
            yield _run(folder, row, maps[key])


def _open(folder: Path, road_map: RoadMap) -> SavedEpisode:
    episode = SavedEpisode(folder)
    episode.road_map = road_map
    return episode


def _run(folder: Path, row: Row, road_map: RoadMap) -> Run:
    episode = _open(folder, road_map)
    simulation = blank_simulation(episode)
    watch(simulation, 0.0)
    reader, witness, dt = InputReader(simulation), TraceCollector(lambda hit: True), simulation.settings.dt
    play(simulation, [RecordedScript(episode), reader, witness], len(simulation.ego_buffers.commands))
    impact = round(row.failures[0].t / dt) if row.failures else None
    if impact != (None if witness.ending is None else witness.ending["tick"]):
        raise InputError(
            f"'{folder}' does not replay: the stack's first collision is not as recorded.{episode.version_note}"
        )
    controls = episode.table(CONTROLS_FILE)
    vectors = controls["features"].to_numpy() if "features" in controls.column_names else []

    def playback() -> tuple[Simulation, Sequence[Intervention]]:
        again = _open(folder, road_map)
        return blank_simulation(again), again.timeline

    type_ = row.failures[0].type if row.failures else None
    inputs = sequences(reader, list(vectors), impact, f"'{folder}'")
    return Run((row.map, str(row.route)), dt, impact, type_, *inputs, playback)
