"""A collision as a picture: the roads, every box at the moment of impact, and the last seconds' trails."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdsim.recording.episode import Episode
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import LIGHT_NAMES
from hdsim.routes.route import Route
from hdsim_scenarios.cockpit import EGO_ID
from hdsim_scenarios.report.pages import replay_command
from hdsim_scenarios.report.sketch import OTHER_LEVEL, WIDTH, RoadPaths, View, sketch_of

TRAIL_SECONDS = 4.0
PICTURE_METRES = 66.0

Event = dict[str, Any]
Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Actor:
    role: str  # stack, other, bystander, or elsewhere (on another level)
    name: str
    style: str
    speed: float  # m/s
    x: float  # from here on in the picture's units
    y: float
    degrees: float
    length: float
    width: float
    trail: str
    marks: list[list[float]]  # where it was at each whole second before


@dataclass(frozen=True)
class CollisionPicture:
    event: Event
    where: str
    view: View
    roads: RoadPaths
    stop_lines: list[tuple[str, str]]  # path, and green, amber, red, stop or yield
    route: str
    involved: list[Actor]
    bystanders: list[Actor]
    label_heights: list[float]  # for each of `involved`: one label goes above them all, and the others below
    replay: str


@dataclass(frozen=True)
class Overview:
    """A whole map, with routes and numbered collisions."""

    name: str
    view: View
    roads: str
    routes: str
    marks: list[tuple[int, float, float]]


def all_collisions(episode: Episode) -> list[Event]:
    return [event for event in episode.events if event["kind"] == "collision"]


def stack_collisions(episode: Episode) -> list[Event]:
    return [event for event in all_collisions(episode) if episode.route and EGO_ID in event["actors"]]


def picture_collision(episode: Episode, event: Event) -> CollisionPicture:
    table = episode.trajectories(max(event["t"] - TRAIL_SECONDS, 0.0) - 1e-6, event["t"] + 1e-6)
    names = ("t", "id", "kind", "x", "y", "z", "heading", "speed", "length", "width", "style")
    columns = {name: table[name].to_numpy() for name in names}
    last = np.flatnonzero(columns["t"] == columns["t"].max())
    in_crash = last[np.isin(columns["id"][last], event["actors"])]
    level = float(columns["z"][in_crash[0]]) if len(in_crash) else 0.0
    view = _frame(event, columns)
    near = last[view.shows(np.column_stack([columns["x"][last], columns["y"][last]]))]
    involved = [_actor(columns, row, view, "other") for row in sorted(in_crash, key=lambda row: columns["id"][row])]
    bystanders = [
        _actor(columns, row, view, "elsewhere" if abs(columns["z"][row] - level) > OTHER_LEVEL else "bystander")
        for row in np.setdiff1d(near, in_crash)
    ]
    sketch, lights = sketch_of(episode.road_map), episode.lights(event["t"])
    stop_lines = [
        (view.line(ends), LIGHT_NAMES[lights[signal]] if kind == "light" else kind)
        for ends, kind, signal in sketch.stop_lines
        if view.shows(ends).any()
    ]
    return CollisionPicture(
        event=event,
        where=sketch.name_place(event["place"], event["x"], event["y"]),
        view=view,
        roads=sketch.close_up(view, level),
        stop_lines=stop_lines,
        route=view.visible_line(episode.route.points) if episode.route else "",
        involved=involved,
        bystanders=bystanders,
        label_heights=[_label_height(actor, involved) for actor in involved],
        replay=replay_command(episode.folder),
    )


def picture_map(road_map: RoadMap, routes: Iterable[Route], collisions: dict[int, Event]) -> Overview:
    """`collisions` are keyed by the number to show."""
    sketch = sketch_of(road_map)
    view = View.around(sketch.points[:, :2])
    lines = "".join(view.line(route.points) for route in routes)
    spots = {number: view.place((event["x"], event["y"])) for number, event in collisions.items()}
    marks = [(number, round(x, 1), round(y, 1)) for number, (x, y) in spots.items()]
    return Overview(road_map.name, view, sketch.overview(view), lines, marks)


def _frame(event: Event, columns: Columns) -> View:
    """Near the impact, but moved to show more of where those involved came from."""
    rows = np.isin(columns["id"], event["actors"])
    offsets = np.column_stack([columns["x"][rows] - event["x"], columns["y"][rows] - event["y"]])
    middle = (offsets.min(axis=0, initial=0.0) + offsets.max(axis=0, initial=0.0)) / 2
    room = PICTURE_METRES * np.array([1.0, View.height / WIDTH]) / 2 - 13.0
    shift_x, shift_y = np.clip(middle, -room, room)
    return View(event["x"] + shift_x, event["y"] + shift_y, PICTURE_METRES)


def _label_height(actor: Actor, involved: list[Actor]) -> float:
    def reach(each: Actor) -> float:
        angle = math.radians(each.degrees)
        return (each.length * abs(math.sin(angle)) + each.width * abs(math.cos(angle))) / 2

    if actor is min(involved, key=lambda each: each.y):
        return round(min(each.y - reach(each) for each in involved) - 10, 1)
    return round(max(each.y + reach(each) for each in involved) + 20, 1)


def _actor(columns: Columns, row: int, view: View, role: str) -> Actor:
    now = {name: values[row] for name, values in columns.items()}
    past = np.flatnonzero(columns["id"] == now["id"])
    times, path = columns["t"][past], np.column_stack([columns["x"][past], columns["y"][past]])
    seconds = np.arange(now["t"] - 1, times[0] - 1e-6, -1.0)
    marks = view.place(np.column_stack([np.interp(seconds, times, axis) for axis in path.T]))
    is_stack = now["kind"] == "ego"
    x, y = view.place((now["x"], now["y"]))
    return Actor(
        role="stack" if is_stack else role,
        name="the stack" if is_stack else f"{now['kind']} {now['id']}",
        style="" if is_stack or now["kind"] == "obstacle" else str(now["style"] or ""),
        speed=abs(float(now["speed"])),
        x=round(x, 1),
        y=round(y, 1),
        degrees=round(-math.degrees(now["heading"]), 1),
        length=round(float(now["length"]) * view.scale, 1),
        width=round(float(now["width"]) * view.scale, 1),
        trail=view.line(path),
        marks=marks.round(1).tolist(),
    )
