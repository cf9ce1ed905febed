"""A campaign of whole routes, each in several kinds of traffic."""

from collections.abc import Iterator, Sequence
from itertools import product

from hdsim.routes.route import GENERATED, Route
from hdsim_drivers.styles.mix import DESCRIBED, names_described, parse_traffic
from hdsim_evaluation.campaign.job import Job
from hdsim_evaluation.campaign.plan import (
    Plan,
    check_episodes,
    check_total,
    check_traffics,
    drawn_seed,
    episode_path,
    maps_of,
    route_digests,
)
from hdsim_scenarios.api import Routes, route_choice
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.written_styles.style_set import gather_styles

DESCRIBED_TRAFFIC = f"{DESCRIBED}=1,normal=1"  # a mix of its own, so that the others stay as they were asked for


def routes_flag(given: Routes, chosen: Sequence[tuple[str, Route]]) -> str | int:
    """A file, or how many were generated."""
    return len(chosen) if chosen[0][1].source == GENERATED else str(given)


def route_plan(settings: EpisodeSettings, traffics: Sequence[str], routes: Routes, repeats: int) -> Plan:
    """Jobs that differ only in their traffic share a seed."""
    check_traffics(traffics)
    choice, given = route_choice(settings, routes), list(traffics)
    if settings.describe and not any(map(names_described, traffics)):
        traffics = [*traffics, DESCRIBED_TRAFFIC]
    total = choice.total * repeats * len(traffics)
    check_total(total, f"--repeats {repeats}, with {choice.total:,} routes and {len(traffics)} of --traffic,")
    check_episodes(settings, choice.maps, traffics)
    described = {traffic: settings.describe if names_described(traffic) else [] for traffic in traffics}
    names = (name for traffic in traffics for name in parse_traffic(traffic, len(described[traffic])).names)
    style_set, chosen = gather_styles(settings, names), choice.routes()

    def jobs() -> Iterator[Job]:
        draws = product(enumerate(chosen), range(repeats), traffics)
        for number, ((route_number, (source, route)), repeat, traffic) in enumerate(draws):
            seed = drawn_seed(settings.seed, route_number, repeat)
            own = {"map": source, "traffic": traffic, "describe": described[traffic], "seed": seed}
            path = episode_path(number, "route", route.id, traffic)
            yield Job(
                path, EpisodeSpec(settings.model_copy(update=own), route, style_set=style_set), route_number, repeat
            )

    flags = {"traffic": given, "routes": routes_flag(routes, chosen), "repeats": repeats}
    digests, batches = route_digests(settings, chosen), lambda _: iter([jobs()])
    return Plan(
        "routes", settings, flags, digests, total, batches, tuple(traffics), style_set=style_set, maps=maps_of(chosen)
    )
