"""Pedestrians who cross the stack's path: on the open road, at a junction or a crosswalk, or from behind a vehicle."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from hdsim.jit import Table
from hdsim.roads.footways.crossings import marked_sites
from hdsim.roads.footways.tables import STREET_LIMIT
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import positions
from hdsim_scenarios.hazards.stage import (
    OFF_THE_LANE,
    ON_THE_SIDEWALK,
    PARKED,
    NoRoom,
    ScriptedHazard,
    Stage,
    between,
    controls_on,
    warning,
)
from hdsim_scenarios.hazards.standing import facing
from hdsim_scenarios.sites.lane_path import SETTLED_SECONDS

WALKING = (1.1, 3.0)  # m/s, from a stroll to a run
RUN_UP = 4.0  # m behind the kerb from which a runner comes
LATEST = 0.5  # s by which the most urgent is later still, to meet a stack that has slowed for them
GATHERING = 0.5  # s in which somebody gets up to speed, or stops
LINGERING = 1.0  # s after the stack is due, for which somebody who is early stands in its path
BESIDE_CROSSWALK = 8.0  # m from the stack's path within which a crosswalk's centre lies
CROSSWALK_REACH = 20.0  # m before and after a site
INTO_RED = (1.5, 4.0)  # s for which the light has been red when the stack is due, by offset
BEYOND_THE_LINE = 2.0  # m
STRIDING = 0.7  # the highest pace of somebody who has no reason to run
IN_FRONT = 1.0  # m between a vehicle and somebody who steps out in front of it
SOONEST = SETTLED_SECONDS + 5.0  # s before which the stack is not due at a crossing on the open road


@lru_cache(maxsize=4)
def _crosswalks(road_map: RoadMap) -> Table:
    return marked_sites(road_map.network)


def _crossing_place(stage: Stage, hazard: ScriptedHazard) -> float:
    """A crosswalk at the site, if there is one. Else, at a junction, the road by which the stack leaves it."""
    near = stage.line.between(stage.focus - CROSSWALK_REACH, stage.end + CROSSWALK_REACH)
    s, left = near.locate(positions(_crosswalks(stage.site.road_map)))
    marked = np.sort(s[(np.abs(left) < BESIDE_CROSSWALK) & (s > near.s[0]) & (s < near.s[-1])])
    if len(marked):
        return float(marked[0 if hazard.offset < -0.5 else -1])
    if stage.site.manoeuvre[0] != "road":
        return stage.open_spot(stage.end)
    return stage.open_spot(max(stage.focus, float(stage.place_at(SOONEST))))


def _cross(stage: Stage, hazard: ScriptedHazard, spot: float) -> None:
    """Somebody who is in the stack's path as it arrives. One who would be across by then hesitates in the middle."""
    body, speed, t = stage.body_of(hazard.user), between(*WALKING, hazard.pace**2), stage.clock
    road = stage.open_spot(spot - 2.0)
    if stage.point(spot)["limit"] > STREET_LIMIT:
        raise NoRoom
    half, due = 0.5 * (stage.body.width + body.width), stage.time_at(spot - 0.5 * stage.body.length)
    lead = warning(hazard.urgency, stage.speed_at(spot)) - LATEST * hazard.urgency**3
    if due - lead < SETTLED_SECONDS + 0.5:
        raise NoRoom
    near, far = (stage.edge(road, side) + ON_THE_SIDEWALK for side in (hazard.side, -hazard.side))
    near += RUN_UP * hazard.pace**2
    in_the_middle = due - lead + half / speed
    goes_on = due + LINGERING if lead * speed > 1.5 * half else in_the_middle
    begins = in_the_middle - near / speed
    window = np.linspace(-0.5 * GATHERING, 0.5 * GATHERING, 5)[:, None]
    out = np.interp(t + window, (begins, in_the_middle, goes_on, goes_on + far / speed), (near, 0.0, 0.0, -far))
    stage.meets(spot, max(in_the_middle - (near - ON_THE_SIDEWALK) / speed, 0.0), due)
    stage.move(body, stage.line, spot, hazard.side * out.mean(axis=0))


def crosses(stage: Stage, hazard: ScriptedHazard) -> None:
    _cross(stage, hazard, _crossing_place(stage, hazard))


def crosses_at_red(stage: Stage, hazard: ScriptedHazard) -> None:
    """Somebody crosses just beyond the stop line, as a stack would arrive that ran the red light."""
    signal = stage.site.signal
    lines = [s for s, each in controls_on(stage.path) if each == signal and s > stage.start]
    if not lines:
        raise NoRoom
    light = stage.path.road_map.roads.signals[signal]
    since_green = float(light["green"] + light["amber"]) + between(*INTO_RED, 0.5 + 0.5 * hazard.offset)
    if since_green + LINGERING > light["cycle"]:
        raise NoRoom
    stage.show_light(signal, since_green, stage.at_the_light)
    _cross(stage, replace(hazard, pace=STRIDING * hazard.pace**0.3), lines[0] + BEYOND_THE_LINE)


def steps_out(stage: Stage, hazard: ScriptedHazard) -> None:
    """From behind a vehicle that is parked, or stands in the next lane."""
    screen = stage.body_of(hazard.second, 1)
    spot = stage.open_spot(max(stage.focus, float(stage.place_at(SOONEST))), screen.length + IN_FRONT)
    if not stage.has_lane(spot, hazard.side):
        if not stage.settings.parked:
            raise NoRoom
        screen = screen._replace(kind=stage.body_of(PARKED).kind)
    _cross(stage, hazard, spot)
    s = spot - IN_FRONT - 0.5 * screen.length
    left = float(stage.point(s)["half_width"]) + OFF_THE_LANE + 0.5 * screen.width
    stage.stand(screen, stage.line, s, hazard.side * left, facing(stage, s, hazard.side))
