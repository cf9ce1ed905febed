"""A campaign of encounters, each batch chosen in the light of those before."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hdsim.errors import InputError, suggest
from hdsim.roads.load import load_map
from hdsim.routes.route import Route
from hdsim_drivers.styles.library import STYLES, library_program
from hdsim_drivers.styles.mix import parse_fleet, parse_traffic
from hdsim_evaluation.campaign.job import Job
from hdsim_evaluation.campaign.outcomes import Outcome
from hdsim_evaluation.campaign.plan import (
    BATCH,
    Plan,
    check_episodes,
    check_total,
    check_traffics,
    episode_path,
    maps_of,
    route_digests,
)
from hdsim_evaluation.campaign.route_plan import routes_flag
from hdsim_evaluation.search.map_elites import Evolution
from hdsim_evaluation.search.space import RandomSearch, Space
from hdsim_scenarios.api import Routes, route_choice
from hdsim_scenarios.encounters.encounter import ENCOUNTER_SECONDS, MOST_DRIVERS, Encounter
from hdsim_scenarios.encounters.sites import sites_on
from hdsim_sim.plugins import SEARCHES, load_plugin
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.written_styles.style_set import StyleSet, gather_styles

METHODS: dict[str, type[RandomSearch]] = {"random": RandomSearch, "evolve": Evolution}
DIRECTOR = "director"
DEFAULT_BUDGET = 300


def search_space(
    settings: EpisodeSettings, traffics: Sequence[str] | None, routes: Routes
) -> tuple[Space, StyleSet, list[tuple[str, Route]]]:
    """Drivers have any of the 18 styles, or those of `traffics`, and any kind of vehicle unless a fleet is given."""
    for flag in ("pedestrians", "parked"):
        if count := getattr(settings, flag):
            raise InputError(f"--{flag} {count}: a search places only drivers. Leave it out, or leave out --search.")
    if not settings.vehicles:
        raise InputError("--vehicles 0 leaves a search nobody to place.")
    check_traffics(STYLES if traffics is None else traffics)
    settings = settings.model_copy(
        update={
            "vehicles": min(settings.vehicles, MOST_DRIVERS),
            "duration": settings.duration or ENCOUNTER_SECONDS,
            "fleet": settings.fleet if "fleet" in settings.model_fields_set else "urban",
        }
    )
    choice = route_choice(settings, routes)
    check_episodes(settings, choice.maps, traffics or [settings.traffic])
    styles = parse_traffic(",".join(traffics or STYLES), len(settings.describe))
    style_set, chosen = gather_styles(settings, styles.names), choice.routes()
    sites = [site for source, route in chosen for site in sites_on(load_map(source, settings.signals), route)]
    programs = {style: style_set.programs.get(style) or library_program(style) for style in styles.names}
    maps = {route: source for source, route in chosen}
    return Space(sites, styles, programs, parse_fleet(settings.fleet), settings, maps), style_set, chosen


def search_plan(
    settings: EpisodeSettings,
    method: str,
    budget: int,
    traffics: Sequence[str] | None,
    routes: Routes,
    director: str | os.PathLike[str] | None = None,
) -> Plan:
    if method not in (*METHODS, DIRECTOR):
        raise InputError(f"--search '{method}' is not known. {suggest(method, ['none', *METHODS, DIRECTOR])}")
    check_total(budget, f"--budget {budget}")
    trained = load_plugin(SEARCHES, method)(director) if method == DIRECTOR else None
    space, style_set, chosen = search_space(settings, traffics, routes)
    settings = space.settings
    start = trained.searches(space) if trained else partial(METHODS[method], space)

    def job_for(search: RandomSearch, encounter: Encounter, number: int) -> Job:
        job = Job("", replace(search.spec(encounter), style_set=style_set))
        # If an episode is run again after a fault, the search may go another way: the key keeps the two apart.
        return replace(job, path=episode_path(number, "route", encounter.site.route.id, job.key[:8]))

    def proposed(search: RandomSearch, first: int) -> Iterator[Job]:
        for number, encounter in enumerate(search.propose(min(BATCH, budget - first)), first):
            yield job_for(search, encounter, number)

    def batches(latest: Sequence[Outcome]) -> Iterator[Iterable[Job]]:
        search, firsts = start(np.random.default_rng(settings.seed)), range(0, budget, BATCH)
        if type(search).learn is RandomSearch.learn:  # it learns nothing, so nobody need wait for a batch to end
            yield (job for first in firsts for job in proposed(search, first))
            return
        for first in firsts:
            yield proposed(search, first)
            search.learn([outcome.findings for outcome in latest][-min(BATCH, budget - first) :])

    flags = {"search": method, "budget": budget, "traffic": list(traffics or ()), "routes": routes_flag(routes, chosen)}
    digests = route_digests(settings, chosen)
    if trained:
        flags["director"], digests["director"] = os.fspath(director or ""), trained.digest
    maps, files = maps_of(chosen), trained.files if trained else ()
    return Plan("search", settings, flags, digests, budget, batches, style_set=style_set, maps=maps, files=files)
