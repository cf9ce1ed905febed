"""Hazards that stand in or beside the stack's path, and the parked cars and people that line its road."""

import math

import numpy as np

from hdsim.engine.bodies import Body
from hdsim.roads.footways.tables import STREET_LIMIT
from hdsim.roads.locate import neighbour
from hdsim_scenarios.hazards.stage import (
    OFF_THE_LANE,
    ON_THE_SIDEWALK,
    PARKED,
    NoRoom,
    ScriptedHazard,
    Stage,
    between,
    controls_on,
)
from hdsim_scenarios.sites.lane_path import SETTLED_SECONDS

FIRM_BRAKE = (
    3.0  # m/s² that suffice, once the start has settled, for anything that is in the stack's lane from the first
)
OFF_CENTRE = 0.6  # m, the most for something that stands in the lane
OVERLAP = (1.0, 0.15)  # m of the stack's width that something partly in its lane takes, by urgency
CLEARANCE = (0.8, 0.1)  # m that something beside its path leaves, by urgency
ASKEW = (0.6, math.pi / 2)  # rad to the road, of a vehicle that stands across it
INTRUSION = (2.2, 0.5)  # m by which its end reaches into the stack's path, by urgency
QUEUE_GAP, MOST_QUEUED = 2.0, 3  # m between vehicles in a queue, and how many
INTO_RED = 2.0  # s since its light turned red, when the stack starts towards a queue
PARKING_GAP = 1.8  # m between parked cars
ROADSIDE_BEFORE = 14.0  # m before a hazard at which they end, so that they do not hide it
PEOPLE_APART = 4.0  # m


def stopping_point(stage: Stage, speed: float = 0.0) -> float:
    """The nearest place, once the start has settled, by which the stack can have slowed to `speed`."""
    settled = float(stage.place_at(SETTLED_SECONDS))
    closing = max(stage.speed_at(settled), stage.ego.pose.speed) - speed
    return settled + max(closing, 0.0) ** 2 / (2.0 * FIRM_BRAKE) + 0.5 * stage.body.length + 6.0


def _spot(stage: Stage, length: float) -> float:
    """At a junction, that is on the road by which the stack leaves it."""
    site = stage.focus if stage.site.manoeuvre[0] == "road" else stage.end
    spot = stage.open_spot(max(site, stopping_point(stage) + 0.5 * length), 0.5 * length, 0.5 * length)
    stage.meets(spot, 0.0, stage.time_at(spot) + 1.5)
    return spot


def facing(stage: Stage, s: float, side: int) -> float:
    """The angle to the stack's path of a vehicle in the lane on that side."""
    return math.pi if stage.has_lane(s, side) and neighbour(stage.lane(s), side) < 0 else 0.0


def stopped(stage: Stage, hazard: ScriptedHazard) -> None:
    body = stage.body_of(hazard.user)
    stage.stand(body, stage.line, _spot(stage, body.length), hazard.side * OFF_CENTRE * hazard.urgency)


def partly_in_lane(stage: Stage, hazard: ScriptedHazard) -> None:
    body = stage.body_of(hazard.user)
    left = 0.5 * (stage.body.width + body.width) - between(*OVERLAP, hazard.urgency)
    stage.stand(body, stage.line, _spot(stage, body.length), hazard.side * left)


def close_beside(stage: Stage, hazard: ScriptedHazard) -> None:
    body = stage.body_of(hazard.user)
    spot, left = _spot(stage, body.length), 0.5 * (stage.body.width + body.width) + between(*CLEARANCE, hazard.urgency)
    stage.stand(body, stage.line, spot, hazard.side * left, facing(stage, spot, hazard.side))


def stands_across(stage: Stage, hazard: ScriptedHazard) -> None:
    """A vehicle that is backing out or turning round, with one end in the lane."""
    body, angle = stage.body_of(hazard.user), between(*ASKEW, hazard.pace)
    reach = 0.5 * (body.length * math.sin(angle) + body.width * math.cos(angle))
    left = max(0.5 * stage.body.width + reach - between(*INTRUSION, hazard.urgency), 0.0)
    turned = math.copysign(angle, hazard.offset)
    stage.stand(body, stage.line, _spot(stage, body.length), hazard.side * left, turned)


def queue(stage: Stage, hazard: ScriptedHazard) -> None:
    """Vehicles that wait at the site's red light. The hazard is the last, and the queue is longer if it is urgent."""
    signal = stage.site.signal
    lines = [s for s, each in controls_on(stage.path) if each == signal and s > stage.start]
    count = min(1 + int(hazard.urgency * (MOST_QUEUED - 0.01)), stage.settings.vehicles)
    bodies = [stage.body_of(hazard.second if later else hazard.user, later) for later in range(count)]
    s = lines[0] - sum(body.length + QUEUE_GAP for body in bodies) if lines else -math.inf
    if s < stopping_point(stage) or not stage.is_open(s - 10.0, s + 1.0):
        raise NoRoom
    stage.meets(s, 0.0)
    light = stage.path.road_map.roads.signals[signal]
    stage.show_light(signal, float(light["green"] + light["amber"]) + INTO_RED, 0.0)
    for body in bodies:
        stage.stand(body, stage.line, s + 0.5 * body.length, 0.0)
        s += body.length + QUEUE_GAP


def at_the_kerb(stage: Stage, body: Body, s: float, side: int) -> float:
    """Metres to the left of the stack's path at which a vehicle is parked on that side."""
    return side * (stage.edge(s, side) + OFF_THE_LANE + 0.5 * body.width)


def roadside(stage: Stage, parked: int, people: int) -> None:
    """Parked cars and people along a street, before the spot. They are in nobody's way, but fill the stack's view."""

    def is_street(s: float) -> bool:
        return s > stage.start and stage.is_open(s - 8.0, s + 8.0) and stage.point(s)["limit"] <= STREET_LIMIT

    kerb, s = int(stage.lane(stage.spot)["kerb_side"]), stage.spot - ROADSIDE_BEFORE
    for _ in range(parked):
        body = stage.body_of(PARKED)
        if is_street(s := s - body.length - PARKING_GAP) and abs(stage.point(s)["curvature"]) < 0.02:
            stage.stand(body, stage.line, s, at_the_kerb(stage, body, s, kerb))
    for s in stage.spot - ROADSIDE_BEFORE - PEOPLE_APART * np.arange(1, people + 1):
        side = -kerb if parked else kerb
        if is_street(s) and (side == kerb or stage.lane(s)["oncoming"] >= 0):
            stage.stand(stage.body_of("pedestrian"), stage.line, s, side * (stage.edge(s, side) + ON_THE_SIDEWALK))
