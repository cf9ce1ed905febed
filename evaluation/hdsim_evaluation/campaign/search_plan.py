"""A campaign of encounters, each batch chosen in the light of those before."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hdsim.errors import InputError, suggest
from hdsim.roads.load import load_map
from hdsim_drivers.styles.library import STYLES, library_program
from hdsim_drivers.styles.mix import parse_fleet, parse_traffic
from hdsim_evaluation.campaign.outcomes import Outcome
from hdsim_evaluation.campaign.plan import (
    Job,
    Plan,
    check_episodes,
    check_total,
    check_traffics,
    episode_path,
    route_digests,
)
from hdsim_evaluation.campaign.route_plan import routes_flag
from hdsim_evaluation.search.evolve import Evolution
from hdsim_evaluation.search.space import RandomSearch, Space
from hdsim_scenarios.api import Routes, routes_for
from hdsim_scenarios.authoring.troupe import gather_troupe
from hdsim_scenarios.encounters.encounter import ENCOUNTER_SECONDS, MOST_DRIVERS, Encounter
from hdsim_scenarios.encounters.sites import sites_on
from hdsim_scenarios.settings import EpisodeSettings

METHODS: dict[str, type[RandomSearch]] = {"random": RandomSearch, "evolve": Evolution}
DEFAULT_BUDGET = 300
BATCH = 10  # episodes; fixed, so that results do not depend on the number of workers
SEARCH_TRAFFIC = "search"  # what an encounter has in place of a mix


def search_plan(
    settings: EpisodeSettings, method: str, budget: int, traffics: Sequence[str] | None, routes: Routes
) -> Plan:
    """Drivers have any of the 18 styles, or those of `traffics`, and any kind of vehicle unless a fleet is given."""
    if method not in METHODS:
        raise InputError(f"--search '{method}' is not known. {suggest(method, ['none', *METHODS])}")
    for flag in ("pedestrians", "parked"):
        if count := getattr(settings, flag):
            raise InputError(f"--{flag} {count}: a search places only drivers. Leave it out, or leave out --search.")
    if not settings.vehicles:
        raise InputError("--vehicles 0 leaves a search nobody to place.")
    check_total(budget, f"--budget {budget}")
    check_traffics(STYLES if traffics is None else traffics)
    settings = settings.model_copy(
        update={
            "vehicles": min(settings.vehicles, MOST_DRIVERS),
            "duration": settings.duration or ENCOUNTER_SECONDS,
            "fleet": settings.fleet if "fleet" in settings.model_fields_set else "urban",
        }
    )
    chosen = routes_for(settings, routes)
    check_episodes(settings, (source for source, _ in chosen), traffics or [settings.traffic])
    styles = parse_traffic(",".join(traffics or STYLES), len(settings.describe))
    troupe, sources = gather_troupe(settings, styles.names), {route: source for source, route in chosen}
    sites = [site for source, route in chosen for site in sites_on(load_map(source, settings.signals), route)]
    programs = {style: troupe.programs.get(style) or library_program(style) for style in styles.names}
    space = Space(sites, styles, programs, parse_fleet(settings.fleet), settings)

    def job_for(encounter: Encounter, number: int) -> Job:
        own = {"map": sources[encounter.site.route], "traffic": SEARCH_TRAFFIC, "seed": encounter.seed}
        route, staging = space.stage(encounter)
        job = Job("", settings.model_copy(update=own), route, staging=staging, troupe=troupe)
        # If an episode is run again after a fault, the search may go another way: the key keeps the two apart.
        return replace(job, path=episode_path(number, "route", route.id, job.key[:8]))

    def batches(outcomes: Sequence[Outcome]) -> Iterator[list[Job]]:
        search = METHODS[method](space, np.random.default_rng(settings.seed))
        for first in range(0, budget, BATCH):
            encounters = search.propose(min(BATCH, budget - first))
            yield [job_for(encounter, number) for number, encounter in enumerate(encounters, first)]
            search.learn([outcome.findings for outcome in outcomes[first:]])

    flags = {"search": method, "budget": budget, "traffic": list(traffics or ()), "routes": routes_flag(routes, chosen)}
    return Plan("search", settings, flags, route_digests(settings, chosen), budget, batches, troupe=troupe)
