"""The crash monitor's data: labelled runs from a search or a campaign, split for training, calibration and test."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.errors import InputError
from hdsim.jit import Floats, Table
from hdsim.recording.files import CONTROLS_FILE
from hdsim.recording.parquet import TableSpool
from hdsim.roads.load import load_map
from hdsim.roads.road_map import RoadMap
from hdsim.routes.generate import generate_routes
from hdsim_agents_lab.monitor.conformal import least_runs
from hdsim_agents_lab.monitor.encoder import WIDTH
from hdsim_agents_lab.monitor.inputs import FEATURES, MAX_FEATURES, InputReader, mean_features, window_of
from hdsim_drivers.styles.library import STYLES, library_program
from hdsim_drivers.styles.mix import parse_fleet, parse_traffic
from hdsim_evaluation.campaign.plan import BATCH, DEFAULT_BUDGET
from hdsim_evaluation.campaign_file import Row, broke_off, campaign_folder, read_campaign
from hdsim_evaluation.search.map_elites import MapElites
from hdsim_evaluation.search.measures import approaches
from hdsim_evaluation.search.space import SearchSpace
from hdsim_scenarios.encounters import ENCOUNTER_SECONDS, MOST_DRIVERS, Encounter
from hdsim_scenarios.sites.finder import sites_on
from hdsim_sim.episode import simulate
from hdsim_sim.hooks import TraceCollector, play
from hdsim_sim.plugins import HOOK_SETTINGS
from hdsim_sim.record import EpisodeRecord
from hdsim_sim.replay import ForkScript, blank_simulation, recorded_script
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.settings import EMBEDDED, EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.takeover import watch

AFTER_ALARM, AFTER_IMPACT = 20.0, 4.0  # s after each, for which a handover to `careful` is simulated at most
SPLIT_ATTEMPTS = 200  # random splits that are tried, for one that leaves no part short


@dataclass(frozen=True, eq=False)
class LabelledRun:
    """An episode's inputs and label. A failed run ends at the last step before its impact, so no alarm is late."""

    route: tuple[str, str]  # the map's name, and the route's
    dt: float
    impact: int | None  # the tick of the crash, if any
    type: str | None  # the crash type
    encodings: Floats  # the encoded observations, a row for each step
    features: Floats | None
    record: Callable[[], EpisodeRecord]  # for replaying it with a handover

    @property
    def failed(self) -> bool:
        return self.impact is not None

    def inputs(self, kind: str) -> Floats:
        if kind != FEATURES:
            return self.encodings
        assert self.features is not None
        return self.features

    def tick_of(self, step: int) -> int:
        return (step + 1) * window_of(self.dt)

    def warning(self, alarm: int | None) -> float:
        """Seconds from an alarm at that step to the impact; 0 without one."""
        assert self.impact is not None
        return 0.0 if alarm is None else round((self.impact - self.tick_of(alarm)) * self.dt, 6)

    def crashes_if_handed_over(self, alarm: int) -> bool:
        record, tick = self.record(), self.tick_of(alarm)
        simulation, duration = blank_simulation(record), record.settings.duration
        script, collector = ForkScript(record.timeline), TraceCollector(lambda hit: True)
        watch(simulation, 0.0)  # start the sensors now, so that those with a latency have something to report
        play(simulation, [script], tick)
        simulation.hand_over()
        until = max(tick + AFTER_ALARM / self.dt, (self.impact or 0) + AFTER_IMPACT / self.dt)
        play(simulation, [script, collector], round(min(until, duration / self.dt) if duration else until))
        return collector.ending is not None


def sequences(
    reader: InputReader, vectors: Sequence[Floats | Sequence[float] | None], impact: int | None, whose: str
) -> tuple[Table, Table | None]:
    """The encoded observations, and the stack's features if any, as float32. `vectors` are by tick."""
    window = reader.window
    steps = len(reader.encodings) if impact is None else min((impact - 1) // window, len(reader.encodings))
    encodings = np.array(reader.encodings[:steps], np.float32).reshape(steps, WIDTH)
    width = next((len(vector) for vector in vectors if vector is not None), 0)
    if width > MAX_FEATURES:
        raise InputError(f"features() of {whose} gave {width:,} numbers; a monitor takes at most {MAX_FEATURES:,}.")
    if not width:
        return encodings, None
    means = [mean_features(vectors[step * window : (step + 1) * window], width, whose) for step in range(steps)]
    return encodings, np.array(means, np.float32).reshape(steps, width)


def searched_runs(settings: EpisodeSettings, routes: int, count: int) -> Iterator[LabelledRun]:
    """Yield `count` runs from `evolve` searches of the usual budget. Any collision counts, whatever its verdict."""
    plain = {"backend": EMBEDDED, **dict.fromkeys(HOOK_SETTINGS)}  # whatever a campaign's settings had
    settings = settings.model_copy(update={"vehicles": MOST_DRIVERS, "duration": ENCOUNTER_SECONDS, **plain})
    road_map = load_map(settings.map, settings.signals)
    sites = [site for route in generate_routes(road_map, routes, settings.seed) for site in sites_on(road_map, route)]
    programs = {style: library_program(style) for style in STYLES}
    space = SearchSpace(sites, parse_traffic(",".join(STYLES)), programs, parse_fleet("urban"), settings)
    random = np.random.default_rng(settings.seed)
    for first in range(0, count, BATCH):
        if first % DEFAULT_BUDGET == 0:
            search = MapElites(space, random)
        tried = [_searched_run(space, encounter) for encounter in search.propose(min(BATCH, count - first))]
        search.learn([findings for _, findings in tried])
        yield from (run for run, _ in tried)


def _searched_run(space: SearchSpace, encounter: Encounter) -> tuple[LabelledRun, dict[str, Any]]:
    spec, readers = space.spec(encounter).with_settings(record=True, after_collision="stop"), list[InputReader]()

    def read_inputs(simulation: Simulation) -> list[InputReader]:
        readers.append(InputReader(simulation))
        return readers

    record, whose = simulate(replace(spec, hooks=read_inputs), review=False), f"--stack '{spec.settings.stack}'"
    if error := record.summary["error"]:
        raise InputError(f"{whose} failed. Train on a --campaign, which leaves such episodes out. {error}")
    dt, impact, type_, failures = spec.settings.dt, None, None, []
    hits = (each for each in record.events if each["kind"] == "collision" and each["actors"][0] == EGO_ID)
    if hit := next(hits, None):
        impact, type_ = round(hit["t"] / dt), hit["type"]
        failures.append({"other": hit["actors"][1], "type": type_, "place": hit["place"], "to_fix": True})
    driven = TableSpool()  # the search is guided by the ticks that the stack drove, without the state after the last
    driven.append(record.trajectories(end=record.summary["simulated_s"] - 0.5 * dt))
    findings = {"failures": failures, "approaches": approaches(replace(record, spool=driven))}
    # A handover may outlast the crash, so its replay needs the whole timeline. It needs nothing that is large.
    kept = replace(record, timeline=spec.timeline or (), features=(), spool=None, tables={})
    inputs, route = sequences(readers[0], record.features, impact, whose), encounter.site.route.id
    return LabelledRun((record.road_map.name, route), dt, impact, type_, *inputs, lambda: kept), findings


def usable_episodes(given: str) -> list[tuple[Path, Row]]:
    """A campaign's episodes in which neither the stack nor the simulator broke down."""
    campaign, folder = read_campaign(given), campaign_folder(given)
    if campaign["flags"].get("hand_over"):
        raise InputError(f"--campaign '{given}' ran with --hand-over, so its outcomes are not the stack's own.")
    if not campaign["flags"].get("record", True):
        raise InputError(f"--campaign '{given}' ran with --no-record, so its episodes without a collision are gone.")
    return [(folder / row["path"], row) for row in campaign["episodes"] if not broke_off(row)]


def recorded_runs(episodes: list[tuple[Path, Row]]) -> Iterator[LabelledRun]:
    """Yield the runs of saved episodes. Sensor output is not recorded, so each episode is replayed."""
    maps: dict[tuple[str, str], RoadMap] = {}  # cached, since unpacking a map takes longer than a replay
    for folder, row in episodes:
        episode = SavedEpisode(folder)
        episode.require_recording()
        key = episode.summary["map"]["digest"], episode.summary["settings"]["signals"]
        maps[key] = maps.get(key) or episode.road_map
        if episode.summary.get("route"):
            yield _recorded_run(folder, row, maps[key])


def _open(folder: Path, road_map: RoadMap) -> SavedEpisode:
    episode = SavedEpisode(folder)
    episode.road_map = road_map
    return episode


def _recorded_run(folder: Path, row: Row, road_map: RoadMap) -> LabelledRun:
    episode = _open(folder, road_map)
    simulation = blank_simulation(episode)
    watch(simulation, 0.0)
    reader, collector, dt = InputReader(simulation), TraceCollector(lambda hit: True), simulation.settings.dt
    play(simulation, [recorded_script(episode), reader, collector], len(simulation.ego_buffers.commands))
    impact = round(row["failures"][0]["t"] / dt) if row["failures"] else None
    if impact != (None if collector.ending is None else collector.ending["tick"]):
        raise InputError(
            f"'{folder}' does not replay: the stack's first collision is not as recorded.{episode.version_note}"
        )
    controls = episode.table(CONTROLS_FILE)
    vectors = controls["features"].to_numpy() if "features" in controls.column_names else []
    type_ = row["failures"][0]["type"] if row["failures"] else None
    inputs = sequences(reader, list(vectors), impact, f"'{folder}'")
    return LabelledRun((row["map"], str(row["route"])), dt, impact, type_, *inputs, partial(_open, folder, road_map))


class Split(NamedTuple):
    training: list[LabelledRun]  # half of the runs
    calibration: list[LabelledRun]  # another quarter, without its crashes
    test: list[LabelledRun]
    by_route: bool


def failures(runs: Sequence[LabelledRun]) -> list[LabelledRun]:
    return [run for run in runs if run.failed]


def successes(runs: Sequence[LabelledRun]) -> list[LabelledRun]:
    return [run for run in runs if not run.failed]


def split_runs(runs: Sequence[LabelledRun], alpha: float, seed: int, source: str) -> Split:
    """Split by route, or by episode if no split of the routes will do."""
    random = np.random.default_rng(seed)
    for by_route in (True, False):
        units: list[Hashable] = [run.route if by_route else number for number, run in enumerate(runs)]
        distinct = list(dict.fromkeys(units))
        for _ in range(SPLIT_ATTEMPTS):
            quarters = dict(zip(distinct, (random.permutation(len(distinct)) % 4).tolist(), strict=True))
            training, calibration, test = (
                [run for run, unit in zip(runs, units, strict=True) if quarters[unit] in part]
                for part in ((0, 3), (1,), (2,))
            )
            has_both = all(failures(part) and successes(part) for part in (training, test))
            if has_both and len(successes(calibration)) >= least_runs(alpha):
                return Split(training, successes(calibration), test, by_route)
    raise InputError(
        f"{source} gave {len(failures(runs))} episodes with a collision and {len(successes(runs))} without. At --alpha "
        f"{alpha:g} a monitor needs at least 2 and about {4 * least_runs(alpha)}, and hundreds of each to be of use. "
        "`hdsim stress --search evolve` finds collisions."
    )
