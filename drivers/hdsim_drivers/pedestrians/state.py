"""A pedestrian's traits and state between ticks."""

from typing import NamedTuple

import numpy as np

from hdsim import rng
from hdsim.engine.state import World
from hdsim.jit import Table, record, table
from hdsim.roads.footways.tables import Footways
from hdsim.roads.tables import directions, positions

STROLLING, WAITING, CROSSING_OVER = range(3)

LOOK_SECONDS = 0.2  # between looks, at each of which a pedestrian checks the traffic and decides
MEAN_SPEED, SPEED_SPREAD, SLOWEST, FASTEST = 1.35, 0.2, 0.95, 1.8  # m/s
JAYWALKERS = 0.3  # share of people who cross mid-block

PEDESTRIAN_STATE = record(
    ("usual_speed", "f8"),  # m/s
    ("boldness", "f8"),  # 0 to 1
    ("side", "f8"),  # -1 to 1: where across a sidewalk or a crossing they like to walk
    ("speed", "f8"),  # m/s, as decided at the last look
    ("next_look", "f8"),
    ("since", "f8"),  # when the present activity began
    ("aside_until", "f8"),  # s until which the person steps back from a vehicle
    ("held", "f8"),  # s for which their way has been barred
    ("unseen_at", "f8"),  # when a driver who matters last had no way to tell that they are crossing
    ("may_cross_at", "f8"),
    ("draws", "i8"),  # random choices made so far
    ("id", "i4"),  # of the actor that this row belongs to, or -1
    ("node", "i4"),  # the sidewalk node that they are walking to
    ("crossing", "i4"),
    ("activity", "i1"),
    ("forward", "?"),  # they walk in the sidewalk's own direction
    ("jaywalks", "?"),
)


class Pedestrians(NamedTuple):
    footways: Footways
    rows: Table  # PEDESTRIAN_STATE, by slot


def new_pedestrians(footways: Footways, capacity: int) -> Pedestrians:
    rows = table(capacity, PEDESTRIAN_STATE)
    rows["id"] = -1
    return Pedestrians(footways, rows)


def draw_walking_speed(seed: int, actor: int) -> float:
    return min(max(MEAN_SPEED + SPEED_SPREAD * rng.draw_normal(seed, actor, rng.WALK, 0), SLOWEST), FASTEST)


def start_walking(world: World, pedestrians: Pedestrians, slot: int) -> None:
    """Send the pedestrian in `slot` along the nearest sidewalk, the way that they face."""
    actor, clock, nodes = world.actors[slot], world.clock[0], pedestrians.footways.nodes
    seed, number = int(clock["seed"]), int(actor["id"])
    boldness, side, habit, phase = (rng.draw_uniform(seed, number, rng.WALK, count) for count in range(1, 5))
    pedestrians.rows[slot] = table(1, PEDESTRIAN_STATE)[0]
    state = pedestrians.rows[slot]
    node = np.argmin(np.abs(positions(nodes) - positions(actor)) + np.abs(nodes["z"] - actor["z"]))
    state["id"], state["node"], state["crossing"] = number, node, -1
    state["forward"] = (directions(actor) / directions(nodes[node])).real > 0.0
    state["usual_speed"] = state["speed"] = draw_walking_speed(seed, number)
    state["boldness"], state["side"], state["jaywalks"] = boldness, 2.0 * side - 1.0, habit < JAYWALKERS
    state["next_look"] = clock["t"] + phase * LOOK_SECONDS
