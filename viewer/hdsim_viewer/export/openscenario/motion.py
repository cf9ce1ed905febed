"""What each actor does: where it starts, the way that it takes, its indicators, and when it comes and goes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scenariogeneration import xosc

from hdsim.jit import Floats, Table
from hdsim.roads.road_map import RoadMap
from hdsim.routes.route import Route
from hdsim_sim.timeline import Enter
from hdsim_viewer.export.openscenario.entities import centre_offset, name_of, vehicle_kind

COLUMNS = ("t", "x", "y", "z", "heading", "speed", "indicator", "wrecked")
WAYPOINT_SPACING = 25  # points of a route
BLINK = 0.35  # s on, and off

Cue = tuple[float, Any]  # a time, and an action to start then

_HAZARDS = 2
_LAMPS = {1: "indicatorLeft", -1: "indicatorRight", _HAZARDS: "warningLights"}


class Motion:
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

    def cues(self, end: float, dt: float) -> Iterator[Cue]:
        """For an episode that lasts until `end`."""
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

    def _lamps(self) -> Iterator[Cue]:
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
    """Waypoints keep out of junctions, where a position lies on several roads at once."""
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
    """From rows of x, y, z, heading."""
    return [xosc.WorldPosition(*pose) for pose in (poses.round(4) + 0.0).tolist()]
