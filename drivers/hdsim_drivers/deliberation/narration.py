"""Prompt text for a language model: a driver's perceived scene and its open choice, in words."""

import math
from typing import NamedTuple

from hdsim.engine.kinds import KIND_NAMES
from hdsim.jit import Record, table
from hdsim.roads.tables import FAR, Roads
from hdsim_drivers.controller.choices import CHOICE_NAMES
from hdsim_drivers.controller.constants import SAME_WAY
from hdsim_drivers.controller.hazards import STANDING
from hdsim_drivers.controller.path import place
from hdsim_drivers.controller.right_of_way import crossing_speed
from hdsim_drivers.controller.speed import travel_time, usual_accel
from hdsim_drivers.controller.state import PLACED
from hdsim_drivers.deliberation.situation import OPTIONS, Situation
from hdsim_drivers.scene import LANE_WIDTH

MOST_TOLD = 4  # road users that a prompt describes, besides the one that the question is about
CONE, ALONGSIDE = 0.5, 0.5  # tangent of the bearing that is still ahead or behind; m of gap that is still beside
LONGEST_TOLD, FURTHEST_TOLD = 15.0, 200.0  # the longest time (s) and sight distance (m) that a prompt states
IN_THE_WAY_WEIGHT = 0.1  # factor on the distance of a road user in the way, so that it ranks as nearer
SIDES = {1: "left", 0: "", -1: "right"}
TURNS = {1: "turn left", 0: "drive straight on", -1: "turn right"}
_NAMES = {"ego": "car", "obstacle": "parked vehicle"}  # nobody can tell the stack's car from another


class _Other(NamedTuple):
    seen: Record
    ahead: float  # m along the road, centre to centre
    gap: float  # m, bumper to bumper; negative alongside
    lanes_over: int  # to the left
    facing: float  # cosine of its heading to the road
    nearing: bool  # it is ahead, and heads towards the driver, perhaps round a bend


def _others(roads: Roads, scene: Record, controller: Record) -> list[_Other]:
    others, placed = [], table(1, PLACED)[0]
    for seen in scene["objects"][: scene["count"]]:
        place(roads, controller["path"], controller["s"], scene, seen, placed)
        gap = abs(placed.along) - placed.half_along - 0.5 * controller["vehicle"]["length"]
        towards = (scene["x"] - seen["x"]) * seen["cos"] + (scene["y"] - seen["y"]) * seen["sin"]
        nearing = placed.along > 0.0 and towards > 0.0 and not placed.on_path and seen["lane"] >= 0
        others.append(_Other(seen, placed.along, gap, round(placed.lateral / LANE_WIDTH), placed.facing, nearing))
    return others


def _motion(speed: float) -> str:
    return "standing" if abs(speed) < STANDING else f"driving at {3.6 * abs(speed):.0f} km/h"


def _name(seen: Record) -> str:
    kind = KIND_NAMES[seen["kind"]]
    return _NAMES.get(kind, f"disabled {kind}" if seen["hazards"] else kind)


def _distance(scene: Record, seen: Record) -> float:
    return math.hypot(seen["x"] - scene["x"], seen["y"] - scene["y"])


def _bearing(scene: Record, seen: Record) -> str:
    dx, dy = seen["x"] - scene["x"], seen["y"] - scene["y"]
    ahead, leftward = dx * scene["cos"] + dy * scene["sin"], dy * scene["cos"] - dx * scene["sin"]
    if abs(leftward) < CONE * abs(ahead):
        return "ahead" if ahead > 0.0 else "behind"
    return "to your left" if leftward > 0.0 else "to your right"


def _describe(scene: Record, other: _Other) -> str:
    seen = other.seen
    if abs(other.lanes_over) > 1 or abs(other.facing) < SAME_WAY:
        where = f"{_distance(scene, seen):.0f} m {_bearing(scene, seen)}{', oncoming' if other.nearing else ''}"
    else:
        direction = "ahead" if other.ahead > 0 else "behind"
        along = "right beside you" if other.gap < ALONGSIDE else f"{other.gap:.0f} m {direction}"
        lane = f"the {SIDES[other.lanes_over]} lane" if other.lanes_over else "your lane"
        where = f"{along} in {lane}" if other.facing > 0.0 else f"{along}, oncoming"
    doing = _motion(seen["speed"]).replace("driving", "walking" if _name(seen) == "pedestrian" else "driving")
    if seen["indicator"] and not seen["hazards"]:
        doing += f", signalling {SIDES[seen['indicator']]}"
    closing = (scene["speed"] - seen["speed"] * other.facing) * math.copysign(1.0, other.ahead)
    if abs(other.lanes_over) <= 1 and abs(other.facing) > SAME_WAY and 0.0 < other.gap < LONGEST_TOLD * closing:
        doing += f"; you will be level in {other.gap / closing:.1f} seconds"
    return f"A {_name(seen)} is {where}, {doing}."


def _gap(
    roads: Roads, scene: Record, controller: Record, choice: Record, others: list[_Other]
) -> tuple[list[str], str]:
    lane, speed = roads.lanes[choice["subject"]], max(scene["speed"], 0.0)
    across = choice["distance"] + lane["length"] - float(lane["gate"])
    seconds = travel_time(across, speed, usual_accel(controller, speed), crossing_speed(roads, lane, controller))
    lines = [
        f"In {choice['distance']:.0f} m you want to {TURNS[lane['turn']]} at a junction where you must give way. "
        f"You need {seconds:.1f} seconds to get through."
    ]
    for seen in (other.seen for other in others if other.seen["id"] == choice["other"]):
        lines.append(
            f"A {_name(seen)} with priority is {_distance(scene, seen):.0f} m {_bearing(scene, seen)}, "
            f"{_motion(seen['speed'])}. It reaches the junction in {choice['arrival']:.1f} seconds."
        )
    if choice["other"] < 0:
        lines.append("You see no traffic with priority coming.")
    if choice["blind"]:
        lines.append("A tall vehicle blocks your view of the other road.")
    return lines, "Do you go now, or wait?"


def _lane_change(choice: Record, others: list[_Other]) -> tuple[list[str], str]:
    side, distance = SIDES[choice["subject"]], choice["distance"]
    lines = [f"You need the {side} lane within {distance:.0f} m." if distance < FAR else f"You prefer the {side} lane."]
    if not any(other.lanes_over == choice["subject"] for other in others):
        lines.append(f"You see nobody in the {side} lane.")
    return lines, "Do you change lane now, or stay?"


def _overtake(scene: Record, choice: Record, others: list[_Other]) -> tuple[list[str], str]:
    distance = max(choice["distance"], 0)
    lines = [f"Something blocks your lane {distance:.0f} m ahead. Overtaking needs the oncoming lane."]
    if not any(other.nearing for other in others):
        lines.append(f"You see no oncoming traffic within {min(scene['sight'], FURTHEST_TOLD):.0f} m.")
    return lines, "Do you overtake now, or wait?"


def _amber(scene: Record, choice: Record) -> tuple[list[str], str]:
    speed, distance = scene["speed"], choice["distance"]
    braking = speed * speed / (2.0 * distance)
    line = (
        f"The light has turned amber. You reach its line in {distance / speed:.1f} seconds. "
        f"Stopping takes braking at {braking:.1f} m/s²."
    )
    return [line], "Do you go on, or stop?"


def read_situation(roads: Roads, scene: Record, controller: Record, kind: int) -> Situation:
    about, choice, others = CHOICE_NAMES[kind], controller["choices"][kind].copy(), _others(roads, scene, controller)
    if about == "gap":
        lines, question = _gap(roads, scene, controller, choice, others)
    elif about == "lane_change":
        lines, question = _lane_change(choice, others)
    elif about == "overtake":
        lines, question = _overtake(scene, choice, others)
    else:
        lines, question = _amber(scene, choice)
    side = choice["subject"] if about in ("lane_change", "overtake") else 0

    def remoteness(other: _Other) -> float:
        in_the_way = other.lanes_over == side or (about == "overtake" and other.nearing)
        return _distance(scene, other.seen) * (IN_THE_WAY_WEIGHT if side and in_the_way else 1.0)

    nearest = sorted((other for other in others if other.seen["id"] != choice["other"]), key=remoteness)[:MOST_TOLD]
    text = "\n".join([f"You are {_motion(scene['speed'])}.", *(_describe(scene, other) for other in nearest), *lines])
    usual = OPTIONS[about][0 if choice["usual"] else 1]
    return Situation(float(scene["t"]), int(controller["id"]), about, usual, text, question, scene.copy(), choice)
