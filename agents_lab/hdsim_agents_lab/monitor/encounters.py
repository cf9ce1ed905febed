"""Runs that are made for the purpose: a search's encounters, simulated in memory."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.errors import InputError
from hdsim.roads.load import load_map
from hdsim.routes.generate import generate_routes
from hdsim_agents_lab.monitor.inputs import InputReader
from hdsim_agents_lab.monitor.runs import Run, sequences
from hdsim_drivers.styles.library import STYLES, library_program
from hdsim_drivers.styles.mix import parse_fleet, parse_traffic
from hdsim_evaluation.campaign.plan import BATCH
from hdsim_evaluation.campaign.search_plan import DEFAULT_BUDGET
from hdsim_evaluation.search.map_elites import Evolution, approaches
from hdsim_evaluation.search.space import Space
from hdsim_scenarios.encounters.encounter import ENCOUNTER_SECONDS, MOST_DRIVERS, Encounter
from hdsim_scenarios.encounters.sites import sites_on
from hdsim_sim.episode import simulate
from hdsim_sim.replay import blank_simulation
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation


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
    spec, readers = space.spec(encounter).with_settings(record=True, after_collision="stop"), list[InputReader]()

    def read_inputs(simulation: Simulation) -> list[InputReader]:
        readers.append(InputReader(simulation))
        return readers

    record, whose = simulate(replace(spec, hooks=read_inputs), review=False), f"--stack '{spec.settings.stack}'"
    if error := record.summary["error"]:
        raise InputError(f"{whose} failed. Train on a --campaign, which leaves such episodes out. {error}")
    dt, impact, type_, failures = spec.settings.dt, None, None, []
    if hit := next(
        (each for each in record.events if each["kind"] == "collision" and each["actors"][0] == EGO_ID), None
    ):
        impact, type_ = round(hit["t"] / dt), hit["type"]
        failures.append({"other": hit["actors"][1], "type": type_, "place": hit["place"], "to_fix": True})
    findings = {"failures": failures, "approaches": approaches(record)}
    record.drop_recording()  # the run keeps the rest, to play it back
    inputs = sequences(readers[0], list(record.features), impact, whose)
    group = record.road_map.name, encounter.site.route.id
    return Run(group, dt, impact, type_, *inputs, lambda: (blank_simulation(record), record.timeline)), findings
