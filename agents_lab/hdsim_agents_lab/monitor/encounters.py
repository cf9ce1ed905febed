"""Runs that are made for the purpose: a search's encounters, simulated in memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.errors import InputError
from hdsim.metrics.crash_types import LOOK_BACK, encounter_type
from hdsim.roads.load import load_map
from hdsim.routes.generate import generate_routes
from hdsim.stack.errors import StackError
from hdsim_agents_lab.monitor.inputs import InputReader
from hdsim_agents_lab.monitor.runs import Run, sequences
from hdsim_drivers.styles.library import STYLES, library_program
from hdsim_drivers.styles.mix import parse_fleet, parse_traffic
from hdsim_evaluation.campaign.plan import BATCH
from hdsim_evaluation.campaign.search_plan import DEFAULT_BUDGET
from hdsim_evaluation.search.approach import traced_approaches
from hdsim_evaluation.search.evolve import Evolution
from hdsim_evaluation.search.space import Space
from hdsim_scenarios.encounters.encounter import ENCOUNTER_SECONDS, MOST_DRIVERS, Encounter
from hdsim_scenarios.encounters.sites import sites_on
from hdsim_sim.forks import TraceCollector
from hdsim_sim.hooks import Script, play
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.user_stack import live_stack


def searched_runs(settings: EpisodeSettings, routes: int, count: int) -> Iterator[Run]:
    """What searches by `evolve` try, each with its usual budget. No verdict is sought: every collision is a find."""
    settings = settings.model_copy(update={"vehicles": MOST_DRIVERS, "duration": ENCOUNTER_SECONDS})
    road_map = load_map(settings.map, settings.signals)
    sites = [site for route in generate_routes(road_map, routes, settings.seed) for site in sites_on(road_map, route)]
    programs = {style: library_program(style) for style in STYLES}
    space = Space(sites, parse_traffic(",".join(STYLES)), programs, parse_fleet("urban"), settings)
    random = np.random.default_rng(settings.seed)
    for first in range(0, count, BATCH):
        if first % DEFAULT_BUDGET == 0:
            search = Evolution(space, random)
        tried = [_run(space, encounter) for encounter in search.propose(min(BATCH, count - first))]
        search.learn([findings for _, findings in tried])
        yield from (run for run, _ in tried)


def _run(space: Space, encounter: Encounter) -> tuple[Run, dict[str, Any]]:
    road_map, settings = encounter.site.road_map, space.settings.model_copy(update={"seed": encounter.seed})
    (route, staging), dt, whose = space.stage(encounter), settings.dt, f"--stack '{settings.stack}'"
    try:
        stack = live_stack(settings, road_map, route)
        simulation = Simulation(road_map, settings, route, stack=stack, programs=staging.programs)
        reader, witness = InputReader(simulation), TraceCollector(lambda hit: True)
        play(simulation, [Script(staging.timeline), reader, witness], round(ENCOUNTER_SECONDS / dt))
    except StackError as error:
        raise InputError(f"{whose} failed. Train on a --campaign, which leaves such episodes out. {error}") from None
    rows, hit, commands = witness.rows(), witness.ending, simulation.ego_buffers.commands[: simulation.tick].copy()
    impact, type_, failures = None, None, []
    if hit is not None:
        impact, other = int(hit["tick"]), int(hit["detail"])
        last = (rows[rows["id"] == actor][-round(LOOK_BACK / dt) :] for actor in (EGO_ID, other))
        type_ = encounter_type(road_map.roads, *last)
        place = road_map.place(hit["lane"]) if hit["lane"] >= 0 else None
        failures.append({"other": other, "type": type_, "place": place, "to_fix": True})

    def playback() -> tuple[Simulation, tuple[Any, ...]]:
        blank = Simulation(road_map, settings, route, playback=commands.copy(), programs=staging.programs)
        return blank, staging.timeline

    inputs = sequences(reader, stack.features if stack else [], impact, whose)
    run = Run((road_map.name, encounter.site.route.id), dt, impact, type_, *inputs, playback)
    return run, {"failures": failures, "approaches": traced_approaches(rows, dt)}
