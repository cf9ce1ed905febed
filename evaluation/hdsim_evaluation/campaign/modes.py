"""Plans a campaign of whole routes, or a search for failures (falsification). Scenarios are in scenario_plans.py."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from hdsim.engine.weather import WEATHER
from hdsim.errors import InputError
from hdsim.roads.load import load_map
from hdsim.routes.route import GENERATED, Route
from hdsim_drivers.styles.library import STYLES, library_program
from hdsim_drivers.styles.mix import DESCRIBED, names_described, parse_fleet, parse_traffic
from hdsim_evaluation.campaign import plan
from hdsim_evaluation.campaign.plan import BATCH, Job, Outcome, Plan, drawn_seed, episode_path, maps_of
from hdsim_evaluation.campaign_file import PathLike
from hdsim_evaluation.search.coverage import offer_of, planned
from hdsim_evaluation.search.map_elites import MapElites
from hdsim_evaluation.search.regressions import RegressionSearch
from hdsim_evaluation.search.space import SEARCH_DEFAULTS, RandomSearch, SearchSpace
from hdsim_scenarios.api import Routes, route_choice
from hdsim_scenarios.encounters import ENCOUNTER_SECONDS, MOST_DRIVERS
from hdsim_scenarios.sites.finder import sites_on
from hdsim_sim.plugins import SEARCHES, load_plugin
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.written_styles.style_set import StyleSet, gather_styles

DESCRIBED_TRAFFIC = f"{DESCRIBED}=1,normal=1"  # described drivers get an extra mix; the others stay as given
METHODS: dict[str, type[RandomSearch]] = {"random": RandomSearch, "evolve": MapElites}
PAIRED_METHODS = METHODS | {"evolve": RegressionSearch}
DIRECTOR = "director"
DOSED_STYLES = ("drunk:0.08", "drunk:0.15", "fatigued:3h", "fatigued:6h", "distracted:talking", "distracted:texting")


def _routes_flag(given: Routes, chosen: Sequence[tuple[str, Route]]) -> str | int:
    """The value to store for `--routes`: the file, or how many routes were generated."""
    return len(chosen) if chosen[0][1].source == GENERATED else str(given)


def route_plan(settings: EpisodeSettings, traffics: Sequence[str], routes: Routes, repeats: int) -> Plan:
    """Each repeat of each route in each traffic, in that order. Jobs that differ only in traffic share a seed."""
    plan.check_traffics(traffics)
    choice, given = route_choice(settings, routes), list(traffics)
    if settings.describe and not any(map(names_described, traffics)):
        traffics = [*traffics, DESCRIBED_TRAFFIC]
    total = choice.total * repeats * len(traffics)
    plan.check_total(total, f"--repeats {repeats}, with {choice.total:,} routes and {len(traffics)} of --traffic,")
    plan.check_episodes(settings, choice.maps, traffics)
    described = {traffic: settings.describe if names_described(traffic) else [] for traffic in traffics}
    names = (name for traffic in traffics for name in parse_traffic(traffic, len(described[traffic])).names)
    style_set, chosen = gather_styles(settings, names), choice.routes()

    def jobs() -> Iterator[Job]:
        draws = product(enumerate(chosen), range(repeats), traffics)
        for number, ((route_number, (map_name, route)), repeat, traffic) in enumerate(draws):
            seed = drawn_seed(settings.seed, route_number, repeat)
            own = {"map": map_name, "traffic": traffic, "describe": described[traffic], "seed": seed}
            spec = EpisodeSpec(settings.model_copy(update=own), route, style_set=style_set)
            yield Job(episode_path(number, "route", route.id, traffic), spec, repeat)

    flags = {"traffic": given, "routes": _routes_flag(routes, chosen), "repeats": repeats}
    digests, batches, maps = plan.route_digests(settings, chosen), lambda _: iter([jobs()]), maps_of(chosen)
    return Plan("routes", settings, flags, digests, total, batches, tuple(traffics), style_set=style_set, maps=maps)


def search_space(
    settings: EpisodeSettings, traffics: Sequence[str] | None, routes: Routes, drivers_only: bool = False
) -> tuple[SearchSpace, StyleSet, list[tuple[str, Route]]]:
    """The space of a search. What a flag does not fix is varied: styles, vehicles, other road users and the weather.

    With `drivers_only`, as for the director, it has only the library's drivers and their lapses of attention.
    """
    for flag in ("pedestrians", "parked") if drivers_only else ():
        if number := getattr(settings, flag):
            raise InputError(
                f"--{flag} {number}: the director places only drivers. Leave it out, or use --search evolve."
            )
    if not settings.vehicles:
        raise InputError("--vehicles 0 leaves a search nobody to place.")
    given, usual = settings.model_fields_set, STYLES if drivers_only else (*STYLES, *DOSED_STYLES)
    plan.check_traffics(usual if traffics is None else traffics)
    weathers = () if drivers_only or "weather" in given else tuple(WEATHER)
    choice = route_choice(settings, routes)
    own = {name: SEARCH_DEFAULTS[name] for name in ("fleet", "pedestrians", "parked")[: 1 if drivers_only else 3]}
    own = {name: value for name, value in own.items() if name not in given}
    own |= {"vehicles": min(settings.vehicles, MOST_DRIVERS), "duration": settings.duration or ENCOUNTER_SECONDS}
    settings = settings.model_copy(update=own)
    without = settings.model_copy(update={"pedestrians": 0, "parked": 0})  # an encounter needs no sidewalk or bay
    plan.check_episodes(without, choice.maps, traffics or [settings.traffic])
    styles = parse_traffic(",".join(traffics or usual), len(settings.describe))
    style_set, chosen = gather_styles(settings, styles.names), choice.routes()
    sites = [site for name, route in chosen for site in sites_on(load_map(name, settings.signals), route)]
    programs = {style: style_set.programs.get(style) or library_program(style) for style in styles.names}
    maps = {route: name for name, route in chosen}
    space = SearchSpace(
        sites, styles, programs, parse_fleet(settings.fleet), settings, maps, weathers, not drivers_only
    )
    return space, style_set, chosen


def search_plan(
    settings: EpisodeSettings,
    method: str,
    budget: int,
    traffics: Sequence[str] | None,
    routes: Routes,
    director: PathLike | None = None,
    is_paired: bool = False,
) -> Plan:
    """`is_paired` says that another stack drives each encounter too, and may guide the search."""
    trained = load_plugin(SEARCHES, method)(director) if method == DIRECTOR else None
    space, style_set, chosen = search_space(settings, traffics, routes, drivers_only=bool(trained))
    settings = space.settings
    start = trained.searches(space) if trained else partial((PAIRED_METHODS if is_paired else METHODS)[method], space)

    def proposed(search: RandomSearch, first: int, count: int) -> Iterator[Job]:
        for number, encounter in enumerate(search.propose(count), first):
            spec = replace(search.spec(encounter), style_set=style_set)
            job = Job("", spec, encounter=None if trained else planned(encounter, spec))
            # If an episode is run again after a fault, the search may go another way: the key keeps the two apart.
            yield replace(job, path=episode_path(number, "route", encounter.site.route.id, job.key[:8]))

    def batches(latest: Sequence[Outcome]) -> Iterator[Iterable[Job]]:
        search, done = start(np.random.default_rng(settings.seed)), 0
        if type(search).learn is RandomSearch.learn:  # it learns nothing, so nobody need wait for a batch to end
            firsts = range(0, budget, BATCH)
            yield (job for first in firsts for job in proposed(search, first, min(BATCH, budget - first)))
            return
        while count := min(search.batch_size(BATCH), budget - done):
            yield proposed(search, done, count)
            search.learn([outcome.findings for outcome in latest][-count:])
            done += count

    flags = {
        "search": method,
        "budget": budget,
        "traffic": list(traffics or ()),
        "routes": _routes_flag(routes, chosen),
    }
    flags |= {"weather": None} if space.weathers else {}
    digests = plan.route_digests(settings, chosen)
    if trained:
        flags["director"], digests["director"] = os.fspath(director or ""), trained.digest
    maps, files = maps_of(chosen), trained.files if trained else ()
    made = Plan("search", settings, flags, digests, budget, batches, style_set=style_set, maps=maps, files=files)
    return made if trained else replace(made, offer=offer_of(space))
