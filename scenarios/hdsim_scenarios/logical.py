"""`LogicalScenario`: a YAML file with ranges and relative places. Each seed samples the ranges and finds a site."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hdsim.errors import InputError
from hdsim.roads.load import load_map
from hdsim.roads.tables import LIGHT, STOP_SIGN, UNCONTROLLED, YIELD_SIGN
from hdsim.routes.route import Route
from hdsim.routes.select import UnknownRouteError, select_routes
from hdsim_drivers.perception.program import Program
from hdsim_drivers.styles.lapses import nominal_lapse
from hdsim_drivers.styles.library import library_program
from hdsim_drivers.styles.mix import parse_traffic
from hdsim_drivers.styles.style import is_style_file, read_style
from hdsim_scenarios.base import Scenario, refuse_entity_flags, refuse_flags, under_flags
from hdsim_scenarios.evaluators import EncounterDetector
from hdsim_scenarios.format.logical_schema import Background, LogicalFile, PlaceRequirements
from hdsim_scenarios.format.overrides import key_path, overridden
from hdsim_scenarios.format.ranges import filled, find_ranges
from hdsim_scenarios.format.yaml_reader import KeyPath, YamlDocument, checked, dotted
from hdsim_scenarios.params import parse_params
from hdsim_scenarios.placement.actor_placement import PLACES, TURNS, ActorPlacement, background
from hdsim_scenarios.placement.triggers import PlacedActor, Triggers
from hdsim_scenarios.sites import finder
from hdsim_scenarios.sites.finder import Location, Requirement, Unmet
from hdsim_scenarios.sites.lane_path import LanePath, path_of
from hdsim_sim.backends import with_backend_map
from hdsim_sim.ego import ego_size
from hdsim_sim.flags import settings_from_flags, spelled
from hdsim_sim.hooks import Hook, Lapses
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Intervention
from hdsim_sim.traffic.parked import check_parking
from hdsim_sim.traffic.pedestrian_spawner import check_sidewalks
from hdsim_sim.traffic.vehicle_spawner import check_vehicle_capacity

RANGES = 1  # the number of the seed's random stream that samples the ranges
MOST_REHEARSED = 6  # sites tried, in search of one where every actor's timing works
CONTROLS = {"none": UNCONTROLLED, "lights": LIGHT, "stop": STOP_SIGN, "yield": YIELD_SIGN}
# The keys that the flags of the same names overrule.
FLAG_KEYS: dict[str, KeyPath] = {
    **{name: (name,) for name in ("map", "signals", "weather", "duration")},
    **{name: ("background", name) for name in Background.model_fields},
}


class LogicalScenario(Scenario):
    def __init__(self, name: str, document: YamlDocument, folder: Path) -> None:
        self.name, self._written, self._folder = name, document, folder
        self._flags: dict[str, Any] = {}
        self._read(document)

    def _read(self, document: YamlDocument) -> None:
        self._document = document
        self._find_ranges()
        for key in self._ranges.keys() & {("map",), ("signals",)}:
            raise document.error(key, "this is the same for every episode.")
        choices = max((len(each.one_of) for each in self._ranges.values()), default=0)
        quantiles = (0.5, 0.0, 1.0, *((number + 0.5) / choices for number in range(choices)))
        samples = [self._sampled([quantile] * len(self.ranges)) for quantile in quantiles]
        self.usual = samples[0]
        self._programs: dict[str, Program] = {}
        for each in samples:
            for actor, part in each.actors.items():
                self._read_styles([part.style], ("actors", actor, "style"))
            self._read_styles(parse_traffic(each.background.traffic).names, ("background", "traffic"))
        drawn = [each.model_dump(exclude={"description", "map"}, exclude_defaults=True) for each in samples]
        files = filter(is_style_file, self._programs)
        programs = {style: self._programs[style].model_dump(exclude_defaults=True) for style in files}
        self.digest = hashlib.sha256(json.dumps([drawn, programs], sort_keys=True).encode()).hexdigest()

    def _find_ranges(self) -> None:
        self._ranges = find_ranges(self._document)
        self.ranges = tuple(map(dotted, self._ranges))
        self.levels = tuple(len(each.one_of) or None for each in self._ranges.values())

    def _apply_flags(self, flags: Mapping[str, Any]) -> None:
        """Set the values of `--param`. A range that a flag overrules varies nothing, and so is no range any more."""
        params = parse_params(settings_from_flags({"param": flags.get("param")}).param)
        overruled = {key: flag for flag, key in FLAG_KEYS.items() if flags.get(flag) is not None}
        for name in params:
            if flag := overruled.get(key_path(name)):
                raise InputError(f"--param {name!r} does not go with {spelled(flag)}, which overrules it.")
        if params or self._document is not self._written:
            document = overridden(self._written, params)
            try:
                self._read(document)
            except InputError as error:
                raise InputError(f"With --param, {error}") from None
        if fixed := {key: each.at(0.5) for key, each in self._ranges.items() if key in overruled}:
            self._document = replace(self._document, content=filled(self._document.content, fixed))
            self._find_ranges()

    def _read_styles(self, styles: Sequence[str], key: tuple[str, ...]) -> None:
        try:
            for style in set(styles) - self._programs.keys():
                is_file = is_style_file(style)
                self._programs[style] = read_style(self._folder / style).program if is_file else library_program(style)
        except InputError as error:
            raise self._document.error(key, str(error)) from None

    def _drawn(self, quantiles: Sequence[float]) -> dict[KeyPath, float | str]:
        return {key: each.at(quantile) for (key, each), quantile in zip(self._ranges.items(), quantiles, strict=True)}

    def _sampled(self, quantiles: Sequence[float]) -> LogicalFile:
        return checked(LogicalFile, filled(self._document.content, self._drawn(quantiles)), self._document)

    def values(self, quantiles: Sequence[float]) -> dict[str, float | str]:
        drawn = self._drawn(quantiles).items()
        return {dotted(key): value if isinstance(value, str) else float(value) for key, value in drawn}

    def quantile_at(self, axis: int, share: float) -> float:
        return [*self._ranges.values()][axis].quantile_at(share)

    def _settings(self, scenario: LogicalFile) -> EpisodeSettings:
        own = {name: getattr(scenario, name) for name in ("signals", "weather", "duration")}
        return under_flags(own | dict(scenario.background), self._flags)

    def settings(self, flags: Mapping[str, Any]) -> EpisodeSettings:
        why = "does not go with a scenario file: `hdsim style --out` writes a style that it can name"
        refuse_flags(flags, why, ("describe", "llm"))
        refuse_entity_flags(flags)
        self._apply_flags(flags)
        if "map" not in self.usual.model_fields_set:
            flags = with_backend_map(flags)
        self._flags = {"map": flags.get("map") or self.usual.map_source(self._document, self._folder), **flags}
        settings = self._settings(self.usual)
        for style in parse_traffic(settings.traffic).names if "traffic" in flags else ():
            self._programs[style] = read_style(Path(style)).program if is_style_file(style) else library_program(style)
        road_map = load_map(settings.map, settings.signals)
        check_sidewalks(road_map, settings)
        check_parking(road_map, settings, True)
        check_vehicle_capacity(road_map, settings)
        self._first_fit(self.usual, settings, synchronise=False)
        return settings

    def episode(self, settings: EpisodeSettings, quantiles: Sequence[float] | None = None) -> EpisodeSpec:
        if quantiles is None:
            quantiles = [_quantile(settings.seed, name) for name in self.ranges]
        scenario, values = self._sampled(quantiles), self.values(quantiles)
        drawn = self._settings(scenario)
        settings = settings.model_copy(update={name: getattr(drawn, name) for name in FLAG_KEYS})
        placement = self._first_fit(scenario, settings, synchronise=True)
        site, route, actors = placement.site, placement.route, list(placement.actors.values())
        entries = [each.entry for each in actors]
        traffic = background(site.road_map, route, settings, [placement.ego, *entries])
        timeline: tuple[Intervention, ...] = (placement.ego, *placement.lights, *entries, *traffic)
        ids = {each.name: each.entry.actor for each in actors}
        about = {"name": self.name, "values": values, "place": site.place, "actors": ids}
        used = {entry.style for entry in (*entries, *traffic) if entry.style}
        programs = {style: self._programs[style] for style in sorted(used & self._programs.keys())}
        settings = settings.model_copy(update={"vehicles": settings.vehicles + len(actors)})
        hooks = partial(_hooks, scenario, site.route, actors)
        return EpisodeSpec(settings, route, timeline, programs, hooks, scenario=about)

    def _candidates(self, scenario: LogicalFile, settings: EpisodeSettings) -> Iterator[tuple[Route, LanePath, int]]:
        """For each location that may fit, in the seed's order: a route through it, its path, and its point on that."""
        random, ego = np.random.default_rng([settings.seed, PLACES]), scenario.ego
        road_map, size = load_map(settings.map, settings.signals), ego_size(settings.ego)
        if ego.routes is None:
            found = _fitting(scenario.place, finder.locations_on(road_map))
            shuffled = (found[number] for number in random.permutation(len(found)))
            yield from filter(None, (finder.route_through(at, size) for at in shuffled))
            return
        try:
            only = None if ego.route is None else str(ego.route)
            routes = select_routes(settings.map, str(self._folder / ego.routes), settings.signals, 0, only, size)
        except InputError as error:
            key = "route" if isinstance(error, UnknownRouteError) else "routes"
            raise self._document.error(("ego", key), str(error)) from None
        paths = [(route, path_of(road_map, route)) for _, route in routes]
        along = {at: (route, path, at.point) for route, path in paths for at in finder.locations_along(path)}
        found = _fitting(scenario.place, list(along))
        yield from (along[found[number]] for number in random.permutation(len(found)))

    def _first_fit(self, scenario: LogicalFile, settings: EpisodeSettings, synchronise: bool) -> ActorPlacement:
        """Place the actors at the first site where all fit. If there is none, the error says what the best lacked."""
        place, order = scenario.place, scenario.in_order()
        unmet, found = [Unmet(("place",), f"a {place.kind} that the ego fits")], list[ActorPlacement]()
        try:
            for route, path, point in self._candidates(scenario, settings):
                try:
                    site = finder.site_at(route, path, point, place.kind, place.open_road, scenario.ego.lead_in)
                    placement = ActorPlacement(scenario, site, settings, self._programs)
                    placement.place_actors(synchronise)
                except Unmet as here:
                    unmet.append(here)
                    continue
                if all(each.on_time for each in placement.actors.values()):
                    return placement
                found.append(placement)
                if len(found) == MOST_REHEARSED:
                    break
        except Unmet as anywhere:
            unmet.append(anywhere)
        if found:
            return found[0]
        need = max(unmet[::-1], key=lambda each: order.index(each.key[1]) if each.key[0] == "actors" else -1)
        among = " It has places that meet the needs before this one." * (need.key[0] == "actors")
        name = load_map(settings.map, settings.signals).name
        raise self._document.error(need.key, f"the map '{name}' lacks {need}.{among}")


def _requirements(place: PlaceRequirements) -> Iterator[tuple[str, str, Requirement]]:
    """What a file's `place` asks of a location, each with its key and its wording in an error."""
    if place.kind == "junction":
        yield "kind", "a junction", lambda at: at.in_junction and at.row["conflict_count"]
    elif place.kind == "roundabout":
        yield "kind", "a roundabout", lambda at: at.in_junction and at.enters_roundabout
    else:
        yield "kind", "a road", lambda at: not at.in_junction
    if place.kind == "merge":
        yield "kind", "a lane that ends beside the stack's", lambda at: at.ending_side
    if control := place.control:
        words = {"none": "no light or sign", "lights": "lights"}.get(control, f"a {control} sign")
        yield "control", f"{words} for the stack", lambda at: at.control == CONTROLS[control]
    if turn := place.turn:
        yield "turn", f"a way to go {turn}", lambda at: at.row["turn"] == TURNS[turn]
    if lane := place.lane:
        yield "lane", f"a lane number {lane} from the kerb", lambda at: at.lane_number == lane
    if least := place.min_limit:
        yield "min_limit", f"a limit of {least:g} m/s or more", lambda at: at.limit >= least - 0.05
    if most := place.max_limit:
        yield "max_limit", f"a limit of {most:g} m/s or less", lambda at: at.limit <= most + 0.05
    if place.kind == "road":
        words = f"{place.open_road:g} m of open road"
        yield "open_road", words, lambda at: at.row["length"] + at.row["to_junction"] - at.s >= place.open_road


def _fitting(place: PlaceRequirements, candidates: Sequence[Location]) -> Sequence[Location]:
    """The candidates that meet the requirements. Raises `Unmet` for the first requirement that leaves none."""
    met: list[str] = []
    for key, words, holds in _requirements(place):
        if not (candidates := finder.find_locations(candidates, holds)):
            raise Unmet(("place", key), f"{met[0]} with {' and '.join([*met[1:], words])}" if met else words)
        met.append(words)
    return candidates


def _quantile(seed: int, name: str) -> float:
    """A range's quantile. Each range has its own random stream, so that adding one moves no other."""
    return float(np.random.default_rng([seed, RANGES, *name.encode()]).random())


def _hooks(scenario: LogicalFile, route: Route, actors: Sequence[PlacedActor], simulation: Simulation) -> list[Hook]:
    """The episode's hooks. An actor for whom the file plans a lapse has no random ones."""
    planned = {each.entry.actor for each in actors if any(step.lapse for step in each.actor.do)}
    lapses = Lapses(
        lambda program, seed, actor, count: None if actor in planned else nominal_lapse(program, seed, actor, count)
    )
    ids = {each.name: each.entry.actor for each in actors}
    return [Triggers(actors), lapses, EncounterDetector(scenario, route, ids)]
