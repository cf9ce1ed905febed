"""Exports an episode as ASAM OpenSCENARIO XML, with a trajectory for each actor. It needs the extra `export`."""

import math
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import partial
from html import unescape
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

import numpy as np
from pyarrow.parquet import read_metadata
from scenariogeneration import xosc

from hdsim.engine.bodies import WHEELBASE_SHARE, Body
from hdsim.engine.weather import WEATHER
from hdsim.errors import InputError
from hdsim.io.files import write_text
from hdsim.io.xml_input import without_prolog
from hdsim.jit import Floats, Table
from hdsim.recording.files import TRAJECTORIES_FILE
from hdsim.roads.opendrive.catalogues import senses
from hdsim.roads.opendrive.lamps import USUAL_LAMPS, USUAL_TYPE, Lamps, lamp_states, lamps_of
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import LIGHT_NAMES
from hdsim.routes.route import Route
from hdsim_sim.console import say
from hdsim_sim.record import EpisodeRecord
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.timeline import Enter

EGO_NAME = "Ego"
DENSITY = 120.0  # kg/m³ of a vehicle's box: the engine shares out an impulse by volume
PERSON_MASS = 75.0  # kg

# By kind: the standard's category, and a usual wheel diameter in m, which only the standard needs.
_VEHICLES = {
    "ego": ("car", 0.65),
    "car": ("car", 0.65),
    "van": ("van", 0.7),
    "truck": ("truck", 1.0),
    "bus": ("bus", 1.0),
    "motorcycle": ("motorbike", 0.6),
    "cyclist": ("bicycle", 0.7),
}
# XML cannot hold most of these characters, and an OpenSCENARIO player takes `$` for a parameter.
_UNSAFE = re.compile("[\x00-\x1f$%\ud800-\udfff\ufffe\uffff]")

COLUMNS = ("t", "x", "y", "z", "heading", "speed", "indicator", "wrecked")
WAYPOINT_SPACING = 25  # route points between two waypoints
BLINK = 0.35  # s for which an indicator is on, and then off

TimedAction = tuple[float, Any]  # a time, and an action to start then

_HAZARDS = 2
_LAMPS = {1: "indicatorLeft", -1: "indicatorRight", _HAZARDS: "warningLights"}

RAIN = 8.0  # mm/h

_NO_VALUE = re.compile(r'\svalue="-1(\.0*(e[+-]?0+)?)?"')
_ATTRIBUTE = re.compile(r"""\s+([\w:.-]+)\s*=\s*("[^"]*"|'[^']*')""")
_SIGNAL = re.compile(rf"<!--.*?-->|<(?:\w+:)?signal(?P<attributes>(?:{_ATTRIBUTE.pattern})+)", re.DOTALL)

# By weather: the hour, the sun's light in lux and its elevation in degrees, and the cloud cover.
_SKIES = {
    "clear": (12, 100_000.0, 60.0, "zeroOktas"),
    "rain": (12, 10_000.0, 60.0, "eightOktas"),
    "fog": (12, 10_000.0, 60.0, "eightOktas"),
    "night": (0, 0.0, -15.0, "zeroOktas"),
}

MINOR_VERSION = 3  # OpenSCENARIO 1.3 is the first whose schema lets one of a vehicle's lights be named
MAX_ROWS = 1_000_000  # trajectory rows at most: each becomes a vertex, and takes about 1.5 kB of memory
EARLY = 1e-6  # s by which a trigger leads, as a player's clock is a sum of rounded steps


def name_of(entry: Enter) -> str:
    return EGO_NAME if entry.body.kind == "ego" else f"{entry.body.kind}_{entry.actor}"


def vehicle_kind(body: Body) -> str | None:
    """The kind of vehicle, or None if the body is not one. An obstacle of a vehicle's size is a parked vehicle."""
    if body.kind != "obstacle":
        return body.kind if body.kind in _VEHICLES else None
    if body.length < 3.5 or not 1.5 <= body.width <= 2.6 or body.height < 1.2:
        return None
    return "truck" if body.length > 6.5 else "van" if body.height >= 1.9 else "car"


def centre_offset(body: Body) -> float:
    """Metres from the standard's reference point, which for a vehicle is its rear axle, to the box centre."""
    return 0.5 * (body.wheelbase or WHEELBASE_SHARE * body.length) if vehicle_kind(body) else 0.0


def entity_of(entry: Enter) -> Any:
    body, name = entry.body, name_of(entry)
    box = xosc.BoundingBox(body.width, body.length, body.height, centre_offset(body), 0.0, body.height / 2)
    mass = round(DENSITY * body.length * body.width * body.height, 1)
    if kind := vehicle_kind(body):
        category, wheel = _VEHICLES[kind]
        track = round(0.85 * body.width, 2) if kind not in ("motorcycle", "cyclist") else 0.0
        front = xosc.Axle(body.max_steer, wheel, track, 2 * centre_offset(body), wheel / 2)
        rear = xosc.Axle(0.0, wheel, track, 0.0, wheel / 2)
        limits = body.max_speed, body.max_accel, body.max_brake
        entity = xosc.Vehicle(name, getattr(xosc.VehicleCategory, category), box, front, rear, *limits, mass=mass)
    elif body.kind == "pedestrian":
        entity = xosc.Pedestrian(name, PERSON_MASS, xosc.PedestrianCategory.pedestrian, box)
    else:
        entity = xosc.MiscObject(name, mass, xosc.MiscObjectCategory.obstacle, box)
    entity.add_property("hdsim_id", str(entry.actor))
    if body.kind == "obstacle" and vehicle_kind(body):
        entity.add_property("hdsim_kind", body.kind)
    if entry.style:
        entity.add_property("hdsim_style", _UNSAFE.sub(lambda found: quote(found[0], errors="replace"), entry.style))
    return entity


class ActorMotion:
    def __init__(self, entry: Enter, rows: dict[str, Table]) -> None:
        """`rows` holds the actor's COLUMNS in order of time."""
        self.entry, self.name, self._rows = entry, name_of(entry), rows
        self.first, self.last = float(rows["t"][0]), float(rows["t"][-1])
        heading, back = rows["heading"].astype(np.float64), centre_offset(entry.body)
        x, y = rows["x"] - back * np.cos(heading), rows["y"] - back * np.sin(heading)
        self._poses = np.column_stack([x, y, rows["z"], heading])

    def start(self) -> Any:
        return _positions(self._poses[:1])[0]

    def initial_speed(self) -> Any:
        at_once = xosc.TransitionDynamics(xosc.DynamicsShapes.step, xosc.DynamicsDimension.time, 0.0)
        return xosc.AbsoluteSpeedAction(round(float(self._rows["speed"][0]), 3), at_once)

    def timed_actions(self, end: float, dt: float) -> Iterator[TimedAction]:
        """The actor's actions, in an episode that lasts until `end`."""
        if self.first > 0.0:
            yield self.first, xosc.AddEntityAction(self.name, self.start())
        if len(self._poses) > 1 and self.entry.body.kind != "obstacle":
            path = xosc.Trajectory(f"{self.name}_trajectory", closed=False)
            path.add_shape(xosc.Polyline(self._rows["t"].tolist(), _positions(self._poses)))
            timing = xosc.ReferenceContext.absolute, 1.0, 0.0
            yield self.first, xosc.FollowTrajectoryAction(path, xosc.FollowingMode.position, *timing)
        if vehicle_kind(self.entry.body):
            yield from self._lamps()
        if self.last + 0.5 * dt < end:
            yield round(self.last + dt, 9), xosc.DeleteEntityAction(self.name)

    def _lamps(self) -> Iterator[TimedAction]:
        hazards = self._rows["wrecked"] | (self.entry.body.kind == "obstacle")
        shown = np.append(0, np.where(hazards, _HAZARDS, self._rows["indicator"]))
        for row in np.flatnonzero(np.diff(shown)).tolist():
            t, (before, after) = float(self._rows["t"][row]), shown[row : row + 2].tolist()
            if before:
                yield t, xosc.LightStateAction(getattr(xosc.VehicleLightType, _LAMPS[before]), xosc.LightMode.off)
            if after:
                lamp = getattr(xosc.VehicleLightType, _LAMPS[after])
                yield t, xosc.LightStateAction(lamp, xosc.LightMode.flashing, 0.0, BLINK, BLINK)


def route_action(road_map: RoadMap, route: Route) -> Any:
    """The route as waypoints. They keep out of junctions, where a position lies on several roads at once."""
    junctions = road_map.roads.lanes["junction"][route.point_lanes] >= 0
    edges = np.flatnonzero(np.diff(junctions, prepend=True, append=True)).reshape(-1, 2)
    chosen = {0, len(route.points) - 1}
    for start, end in edges.tolist():
        count = max((end - start) // WAYPOINT_SPACING, 1)
        chosen.update((start + (np.arange(count) + 0.5) * (end - start) / count).astype(int).tolist())
    dx, dy = np.gradient(route.points[:, :2], axis=0).T
    way = xosc.Route("route")
    for position in _positions(np.column_stack([route.points, np.arctan2(dy, dx)])[sorted(chosen)]):
        way.add_waypoint(position, xosc.RouteStrategy.shortest)
    return xosc.AssignRouteAction(way)


def _positions(poses: Floats) -> list[Any]:
    """World positions from rows of x, y, z, heading."""
    return [xosc.WorldPosition(*pose) for pose in (poses.round(4) + 0.0).tolist()]


def environment_action(name: str) -> Any:
    """The weather as an action. Only fog shortens the view in the standard, so rain gets some; night needs none."""
    (hour, lux, elevation, clouds), weather, wet = _SKIES[name], WEATHER[name], name == "rain"
    sky = xosc.Weather(
        getattr(xosc.FractionalCloudCover, clouds),
        sun=xosc.Sun(lux, round(math.pi, 3), round(math.radians(elevation), 3)),
        fog=xosc.Fog(weather.visibility if name in ("rain", "fog") else 100_000.0),
        precipitation=xosc.Precipitation(getattr(xosc.PrecipitationType, "rain" if wet else "dry"), RAIN * wet),
    )
    road = xosc.RoadCondition(round(weather.grip / WEATHER["clear"].grip, 3))
    return xosc.EnvironmentAction(xosc.Environment(name, xosc.TimeOfDay(False, 2020, 6, 21, hour, 0, 0), sky, road))


def invented_lights(road_map: RoadMap) -> set[str]:
    """The lights that hdsim put up itself. A scenario can only switch the lights of its map."""
    return set(road_map.signal_ids) - {signal.id for road in road_map.network.roads.values() for signal in road.signals}


def light_actions(episode: EpisodeRecord) -> Iterator[TimedAction]:
    heads = (_attributes(found) for found in _SIGNAL.finditer(episode.road_map.opendrive))
    lamps = {head.get("id", "").strip(): _own_lamps(head) or USUAL_LAMPS for head in heads if _is_light(head)}
    invented = invented_lights(episode.road_map)
    names, changes = episode.road_map.signal_ids, zip(*(each.tolist() for each in episode.light_changes), strict=True)
    states = {(t, names[signal]): LIGHT_NAMES[state] for t, signal, state in changes}
    for (t, signal), colour in states.items():
        if signal not in invented:
            yield t, xosc.TrafficSignalStateAction(signal, lamp_states(lamps.get(signal, USUAL_LAMPS), colour))


def _attributes(signal: re.Match[str]) -> dict[str, str]:
    return {name: unescape(value[1:-1]) for name, value in _ATTRIBUTE.findall(signal["attributes"] or "")}


def _is_light(head: dict[str, str]) -> bool:
    """Some maps give a sign and a light the same id."""
    meanings = (each.meaning for each in senses(ElementTree.Element("signal", head)))
    return head.get("dynamic") == "yes" or "light" in meanings


def _own_lamps(head: dict[str, str]) -> Lamps | None:
    return lamps_of(head.get("type", ""), head.get("subtype", ""))


def _switchable(signal: re.Match[str], lights: Container[str]) -> str:
    """A light's tag, as esmini can switch it: dynamic, of OpenDRIVE's own catalogue, with no revision and no value."""
    head = _attributes(signal)
    if head.get("id", "").strip() not in lights or not _is_light(head):
        return _NO_VALUE.sub("", signal[0]) if head.get("dynamic") == "yes" else signal[0]
    wanted = {"dynamic": "yes", "country": "OpenDRIVE"} | (
        {} if _own_lamps(head) else {"type": USUAL_TYPE, "subtype": "-1"}
    )
    kept = {name: value for name, value in (head | wanted).items() if name not in ("value", "countryRevision")}
    tag = signal[0][: signal.start("attributes") - signal.start()]
    return tag + "".join(f" {name}={quoteattr(value)}" for name, value in kept.items())


def map_file_name(road_map: RoadMap) -> str:
    """The exported map's file name. It holds the map's hash, so that it never overwrites another map."""
    return f"{re.sub(r'[^A-Za-z0-9_-]+', '_', road_map.name)[:60]}-{road_map.digest[:8]}.xodr"


def write_map(road_map: RoadMap, folder: Path) -> None:
    body = without_prolog(road_map.opendrive).lstrip()  # its declaration may name another encoding
    body = _SIGNAL.sub(partial(_switchable, lights=set(road_map.signal_ids)), body)
    write_text(folder / map_file_name(road_map), f'<?xml version="1.0" encoding="UTF-8"?>\n{body}')


def write_openscenario(episode: SavedEpisode, path: Path, free_ego: bool) -> None:
    """Write the scenario to `path`, and its map into the same folder."""
    if free_ego and episode.route is None:
        raise InputError(f"--free-ego needs an episode with a stack, and '{episode.folder}' is of traffic alone.")
    root = _scenario(episode, free_ego).get_element()
    for action in root.iter("LightStateAction"):  # scenariogeneration 0.16 has its parts in the wrong order
        action[:] = sorted(action, key=lambda part: part.tag != "LightType")
    ElementTree.indent(root, " ")
    for vertex in root.iter("Vertex"):  # one line for each vertex
        vertex.text = vertex[0].text = vertex[0].tail = vertex[0][0].tail = None
    ElementTree.ElementTree(root).write(path, encoding="UTF-8", xml_declaration=True)
    write_map(episode.road_map, path.parent)
    if invented := invented_lights(episode.road_map):
        say(f"{len(invented)} of the episode's traffic lights are not in the map's file, so the scenario lacks them.")


def _scenario(episode: SavedEpisode, free_ego: bool) -> Any:
    settings, end = episode.settings, episode.summary["simulated_s"]
    entities, init, groups = xosc.Entities(), xosc.Init(), []
    init.add_global_action(environment_action(settings.weather))
    for motion in _motions(episode):
        entities.add_scenario_object(motion.name, entity_of(motion.entry))
        if motion.first == 0.0:
            init.add_init_action(motion.name, xosc.TeleportAction(motion.start()))
            if motion.entry.body.kind != "obstacle":
                init.add_init_action(motion.name, motion.initial_speed())
        if free_ego and motion.name == EGO_NAME and episode.route:
            init.add_init_action(motion.name, route_action(episode.road_map, episode.route))
        elif timed_actions := list(motion.timed_actions(end, settings.dt)):
            groups.append(_group(motion.name, timed_actions, [motion.name]))
    lights = list(light_actions(episode))
    for action in (action for t, action in lights if t == 0.0):
        init.add_global_action(action)
    if changes := [(t, action) for t, action in lights if t > 0.0]:
        groups.append(_group("lights", changes, []))
    storyboard = xosc.StoryBoard(init, _from(end + 0.5 * settings.dt, "stop"))
    if groups:
        story, act = xosc.Story("episode"), xosc.Act("recording", _from(0.0))
        for group in groups:
            act.add_maneuver_group(group)
        storyboard.add_story(story.add_act(act))
    title, roads = f"An episode of hdsim with seed {settings.seed}", xosc.RoadNetwork(map_file_name(episode.road_map))
    return xosc.Scenario(
        title, "hdsim", xosc.ParameterDeclarations(), entities, storyboard, roads, xosc.Catalog(), MINOR_VERSION
    )


def _motions(episode: SavedEpisode) -> list[ActorMotion]:
    with episode.reading(TRAJECTORIES_FILE):
        if (count := read_metadata(episode.folder / TRAJECTORIES_FILE).num_rows) > MAX_ROWS:
            raise InputError(
                f"'{episode.folder}' has {count:,} positions, and the limit for OpenSCENARIO is {MAX_ROWS:,}. "
                "Run a shorter episode, or use --format csv."
            )
        entries = {done.actor: done for done in episode.timeline if isinstance(done, Enter)}
        table = episode.trajectories().sort_by([("id", "ascending"), ("t", "ascending")])
        actors, starts = np.unique(table["id"].to_numpy(), return_index=True)
        if unknown := set(actors.tolist()) - entries.keys():
            raise ValueError(f"it has the actor {min(unknown)}, who never enters in the timeline")
        parts = {name: np.split(table[name].to_numpy(), starts[1:]) for name in COLUMNS}
        return [
            ActorMotion(entries[actor], {name: parts[name][number] for name in COLUMNS})
            for number, actor in enumerate(actors.tolist())
        ]


def _from(t: float, point: str = "start") -> Any:
    condition = xosc.SimulationTimeCondition(round(max(t - EARLY, 0.0), 9), xosc.Rule.greaterOrEqual)
    return xosc.ValueTrigger(f"from_{t:.9g}", 0.0, xosc.ConditionEdge.none, condition, point)


def _group(name: str, timed_actions: Iterable[TimedAction], actors: list[str]) -> Any:
    """A maneuver group, with an event for each time at which some action starts."""
    by_time = defaultdict(list)
    for t, action in timed_actions:
        by_time[t].append(action)
    maneuver, group = xosc.Maneuver(f"{name}_maneuver"), xosc.ManeuverGroup(f"{name}_group")
    for t, actions in sorted(by_time.items()):
        event = xosc.Event(f"{name}_at_{t:.9g}", xosc.Priority.parallel)
        for number, action in enumerate(actions):
            event.add_action(f"{event.name}_{number}", action)
        event.add_trigger(_from(t))
        maneuver.add_event(event)
    group.add_maneuver(maneuver)
    for actor in actors:
        group.add_actor(actor)
    return group
