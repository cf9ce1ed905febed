"""A scenario whose places are relative, and found anew on each map."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.errors import InputError, suggest
from hdsim.roads.load import load_map
from hdsim.roads.road_map import RoadMap
from hdsim.routes.route import Route
from hdsim.routes.select import select_routes
from hdsim.routes.subroute import route_part
from hdsim_drivers.perception.program import Program
from hdsim_drivers.styles.lapses import natural_lapse
from hdsim_drivers.styles.library import library_program
from hdsim_drivers.styles.mix import parse_traffic
from hdsim_drivers.styles.style import is_style_file, read_style
from hdsim_scenarios.base import Scenario, map_of, refuse_flags, under_flags
from hdsim_scenarios.encounters import lights_for
from hdsim_scenarios.evaluators import Encounters
from hdsim_scenarios.format.logical_schema import LogicalFile
from hdsim_scenarios.format.ranges import filled, find_ranges
from hdsim_scenarios.format.yaml_reader import YamlDocument, checked, dotted
from hdsim_scenarios.placement.actor_placement import ActorPlacement, Role, background, check_background, overlaps
from hdsim_scenarios.placement.timing import Timing
from hdsim_scenarios.placement.triggers import Cues
from hdsim_scenarios.sites.finder import CRUISE, Unmet, fitting, route_through, site_at, spots_along, spots_on
from hdsim_scenarios.sites.lane_path import Course, course_of
from hdsim_scenarios.sites.site import Site
from hdsim_sim.backends import with_backend_map
from hdsim_sim.ego import ego_body
from hdsim_sim.hooks import Hook, Lapses
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Enter, Intervention

RANGES, PLACES = 1, 2  # streams of the seed
MOST_REHEARSED = 6  # places, in search of one at which everybody can be on time
INTO_GREEN, INTO_RED = 0.5, 3.0  # a share of it, and seconds


class LogicalScenario(Scenario):
    def __init__(self, name: str, document: YamlDocument, folder: Path) -> None:
        self.name, self._document, self._folder = name, document, folder
        self._ranges = find_ranges(document)
        self.ranges = tuple(map(dotted, self._ranges))
        self._flags: dict[str, Any] = {}
        for key in self._ranges.keys() & {("map",), ("signals",)}:
            raise document.error(key, "this is the same for every episode.")
        choices = max((len(each.one_of) for each in self._ranges.values()), default=0)
        quantiles = (0.5, 0.0, 1.0, *((number + 0.5) / choices for number in range(choices)))
        self.usual, *others = (self._drawn([share] * len(self.ranges))[0] for share in quantiles)
        self._programs: dict[str, Program] = {}
        for each in (self.usual, *others):
            for actor, part in each.actors.items():
                self._read_styles([part.style], ("actors", actor, "style"))
            self._read_styles(parse_traffic(each.background.traffic).names, ("background", "traffic"))
        drawn = [
            each.model_dump(exclude={"description", "map"}, exclude_defaults=True) for each in (self.usual, *others)
        ]
        files = filter(is_style_file, self._programs)
        programs = {style: self._programs[style].model_dump(exclude_defaults=True) for style in files}
        self.digest = hashlib.sha256(json.dumps([drawn, programs], sort_keys=True).encode()).hexdigest()

    def _read_styles(self, styles: Sequence[str], key: tuple[str, ...]) -> None:
        try:
            for style in set(styles) - self._programs.keys():
                is_file = is_style_file(style)
                self._programs[style] = read_style(self._folder / style).program if is_file else library_program(style)
        except InputError as error:
            raise self._document.error(key, str(error)) from None

    def _drawn(self, quantiles: Sequence[float]) -> tuple[LogicalFile, dict[str, Any]]:
        values = {key: each.at(share) for (key, each), share in zip(self._ranges.items(), quantiles, strict=True)}
        scenario = checked(LogicalFile, filled(self._document.content, values), self._document)
        return scenario, {
            dotted(key): value if isinstance(value, str) else float(value) for key, value in values.items()
        }

    def _settings(self, scenario: LogicalFile) -> EpisodeSettings:
        own = {name: getattr(scenario, name) for name in ("signals", "weather", "duration")}
        return under_flags(own | dict(scenario.background), self._flags)

    def settings(self, flags: Mapping[str, Any]) -> EpisodeSettings:
        refuse_flags(flags, ("describe", "llm"), "a scenario file: `hdsim style --out` writes a style that it can name")
        if "map" not in self.usual.model_fields_set:
            flags = with_backend_map(flags)
        self._flags = {"map": flags.get("map") or map_of(self.usual, self._document, self._folder), **flags}
        settings = self._settings(self.usual)
        for style in parse_traffic(settings.traffic).names if "traffic" in flags else ():
            self._programs[style] = read_style(Path(style)).program if is_style_file(style) else library_program(style)
        check_background(load_map(settings.map, settings.signals), settings)
        self._somewhere(self.usual, settings, rehearse=False)
        return settings

    def episode(self, settings: EpisodeSettings, quantiles: Sequence[float] | None = None) -> EpisodeSpec:
        if quantiles is None:
            quantiles = [_share(settings.seed, name) for name in self.ranges]
        scenario, values = self._drawn(quantiles)
        settings = self._settings(scenario).model_copy(update={"seed": settings.seed, "record": settings.record})
        site, route, first, roles = self._somewhere(scenario, settings, rehearse=True)
        entries = [done for done in first if isinstance(done, Enter)] + [role.entry for role in roles]
        timeline = (*first, *entries[1:], *background(site, route, settings, entries))
        ids = {role.name: role.entry.actor for role in roles}
        about = {"name": self.name, "values": values, "place": site.place, "actors": ids}
        used = {done.style for done in timeline if isinstance(done, Enter) and done.style}
        programs = {style: self._programs[style] for style in sorted(used & self._programs.keys())}
        settings = settings.model_copy(update={"vehicles": settings.vehicles + len(roles)})
        hooks = partial(_hooks, scenario, site.route, roles)
        return EpisodeSpec(settings, route, timeline, programs, hooks, scenario=about)

    def _offers(
        self, scenario: LogicalFile, settings: EpisodeSettings, road_map: RoadMap
    ) -> Iterator[tuple[Route, Course, int]]:
        """Routes through the places that may fit, in the seed's order."""
        random, ego = np.random.default_rng([settings.seed, PLACES]), scenario.ego
        if ego.routes is None:
            spots = fitting(road_map, scenario.place, spots_on(road_map))
            yield from filter(None, (route_through(road_map, spots[at]) for at in random.permutation(len(spots))))
            return
        try:
            routes = select_routes(settings.map, str(self._folder / ego.routes), settings.signals, 0)
        except InputError as error:
            raise self._document.error(("ego", "routes"), str(error)) from None
        if not (wanted := [route for _, route in routes if ego.route is None or route.id == str(ego.route)]):
            hint = suggest(str(ego.route), [route.id for _, route in routes])
            raise self._document.error(("ego", "route"), f"'{ego.route}' is not among the routes. {hint}")
        along = {spot: (route, at) for route in wanted for spot, at in spots_along(road_map, route).items()}
        spots = fitting(road_map, scenario.place, list(along))
        for route, at in (along[spots[number]] for number in random.permutation(len(spots))):
            yield route, course_of(road_map, route), at

    def _somewhere(
        self, scenario: LogicalFile, settings: EpisodeSettings, rehearse: bool
    ) -> tuple[Site, Route, list[Intervention], list[Role]]:
        """The first place at which everybody fits. If there is none, the need at which the best one fell short."""
        road_map, order = load_map(settings.map, settings.signals), scenario.in_order()
        unmet = [Unmet(("place",), f"a {scenario.place.kind} that a car fits")]
        found: list[tuple[Site, Route, list[Intervention], list[Role]]] = []
        try:
            for route, course, at in self._offers(scenario, settings, road_map):
                try:
                    site = site_at(route, course, at, scenario.place, scenario.ego.lead_in)
                    found.append((site, *self._cast(scenario, settings, site, rehearse)))
                except Unmet as here:
                    unmet.append(here)
                    continue
                if all(role.on_time for role in found[-1][3]):
                    return found[-1]
                if len(found) == MOST_REHEARSED:
                    break
        except Unmet as anywhere:
            unmet.append(anywhere)
        if found:
            return found[0]
        need = max(unmet[::-1], key=lambda each: order.index(str(each.key[1])) if each.key[0] == "actors" else -1)
        among = " It has places that meet the needs before this one." * (need.key[0] == "actors")
        raise self._document.error(need.key, f"the map '{road_map.name}' lacks {need}.{among}")

    def _cast(
        self, scenario: LogicalFile, settings: EpisodeSettings, site: Site, rehearse: bool
    ) -> tuple[Route, list[Intervention], list[Role]]:
        body, wish = ego_body(settings.ego), scenario.ego.speed
        speed = min(
            min(site.course.safe_speed(site.start, body.length), CRUISE) if wish is None else wish, body.max_speed
        )
        ego = Enter(0, EGO_ID, body, site.course.pose(site.start, speed), None)
        casting, due = (
            ActorPlacement(site, ego, settings, self._programs),
            site.course.seconds(site.start, site.focus, speed),
        )
        random = np.random.default_rng([settings.seed, PLACES, site.lane])
        route = route_part(site.road_map, site.route, site.start, len(site.route.points))
        lights: list[Intervention] = [lights_for(site, _phase(site, scenario), due)] if site.signal >= 0 else []
        timing, roles = Timing(casting, route, lights), dict[str, Role]()
        for number, name in enumerate(scenario.in_order(), 1):
            actor = scenario.actors[name]
            if actor.origin:
                way = (ways := casting.ways_for(name, actor))[random.integers(len(ways))]
                role = casting.across(name, actor, number, way, due)
                role = timing.across(name, actor, number, way) if rehearse else role
            else:
                timed = rehearse and actor.late is not None
                role = casting.alongside(
                    name, actor, number, roles, timing.due((site.focus + site.end) // 2) if timed else due
                )
            for other, entry in {"the stack": ego, **{each.name: each.entry for each in roles.values()}}.items():
                if overlaps(entry, role.entry):
                    raise Unmet(("actors", name), f"room for {name}, which would overlap {other}")
            roles[name] = role
        return route, [ego, *lights], list(roles.values())


def _share(seed: int, name: str) -> float:
    """Each range has dice of its own, so that adding one moves no other."""
    return float(np.random.default_rng([seed, RANGES, *name.encode()]).random())


def _phase(site: Site, scenario: LogicalFile) -> float:
    signal = site.road_map.roads.signals[site.signal]
    green, amber = float(signal["green"]), float(signal["amber"])
    seconds = {"green": INTO_GREEN * green, "amber": green + amber / 2, "red": green + amber + INTO_RED}
    return seconds[scenario.place.light] / float(signal["cycle"])


def _hooks(scenario: LogicalFile, route: Route, roles: Sequence[Role], simulation: Simulation) -> list[Hook]:
    """An actor for whom the file plans a lapse has no others."""
    planned = {role.entry.actor for role in roles if any(step.lapse for step in role.actor.do)}
    lapses = Lapses(
        lambda program, seed, actor, count: None if actor in planned else natural_lapse(program, seed, actor, count)
    )
    return [
        Cues(roles),
        lapses,
        Encounters(scenario, route, {role.name: role.entry.actor for role in roles}, scenario.expect),
    ]
