"""Encounters, the short episodes that a search varies: drivers and a scripted hazard around one site.

`encounter_spec` turns one into an episode. Every start is safe and lawful, and no hazard arises at first.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from hdsim.engine.bodies import Body, draw_body
from hdsim.engine.kinds import EGO_ID
from hdsim.roads.tables import FAR
from hdsim.routes.subroute import route_part
from hdsim_drivers.perception.program import Edit, Program
from hdsim_drivers.styles.library import at_severity
from hdsim_scenarios.hazards.meetings import MEETINGS
from hdsim_scenarios.hazards.stage import NoRoom, ScriptedHazard, Stage
from hdsim_scenarios.hazards.standing import roadside
from hdsim_scenarios.hazards.traffic import SOONEST
from hdsim_scenarios.sites.lane_path import SETTLED_SECONDS, LanePath
from hdsim_scenarios.sites.site import ALONGSIDE, Approach, Site, admits, earliest_start
from hdsim_scenarios.spells import LONG_DRIVE, in_a_spell
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import (
    AssignsDriver,
    Choose,
    Deliberate,
    Enter,
    Follow,
    Intervention,
    Lapse,
    Revise,
    ShiftLights,
)

ENCOUNTER_SECONDS = 20.0
MOST_DRIVERS = 5

SEVERITY = (0.5, 1.5)  # the range of the factor on a style's usual edits
PACE = (0.6, 1.0)  # share of the road's speed at which a driver starts
LAPSE_END = (-5.0, 2.0)  # when a lapse may end, in s after the driver is due at the meeting place
LIGHT_PHASE = (0.0, 1.0)

# Seconds by which a driver is behind the stack. In the stack's own lane, nobody starts at less than an ordinary gap.
OFFSETS = {"ahead": (-4.5, -1.8), "behind": (1.4, 3.5), "beside": (-2.5, 2.0), "merging": (-2.5, 2.0)}
OFFSET_ACROSS = (-3.5, 3.5)

# What a distracted driver may do, and for how many seconds.
_OVERLOOK = Edit(kind="miss_object", amount=1.0, where=("oncoming", "crossing", "beside", "behind"))
LAPSES = {
    "glance": ((Edit(kind="glance", amount=1.0),), (1.0, 4.0)),
    "overlook": ((_OVERLOOK,), (2.0, 10.0)),
    "tunnel_vision": ((_OVERLOOK, Edit(kind="miss_sign", amount=1.0)), (2.0, 10.0)),
    "drift_left": ((_OVERLOOK, Edit(kind="lane_offset", amount=2.0)), (1.0, 4.0)),
    "drift_right": ((_OVERLOOK, Edit(kind="lane_offset", amount=-2.0)), (1.0, 4.0)),
}
LAPSE_SECONDS = {kind: seconds for kind, (_, seconds) in LAPSES.items()} | {"misjudge": (2.0, 10.0)}

SLOWEST_START = 0.4  # share of the road's speed, for a driver who is short of road; one who is still early enters later
GAP_SPEED = 6.0  # m/s, the least at which an offset in seconds is turned into metres
STANDSTILL_GAP = 2.5  # m
LEAST_TIME_GAP = 0.9  # s
FIRM_BRAKE = 2.0  # m/s²; no follower starts so close that it must brake harder
ENTRY_HEADWAY = 3.0  # s at least between two vehicles that enter one lane
LONGEST_WAIT = 8.0  # s; if the stack waits less at a red light, the others are timed to meet it afterwards


@dataclass(frozen=True)
class PlannedLapse:
    kind: str  # a key of LAPSES, or of SPELLS
    end: float
    duration: float
    is_spell: bool = False  # it comes of the driver's personality or physiology, and not of its attention


@dataclass(frozen=True)
class Adversary:
    way: Approach
    offset: float
    pace: float
    kind: str
    style: str
    severity: float
    lapse: PlannedLapse | None


@dataclass(frozen=True)
class Encounter:
    site: Site
    light_phase: float  # the share of its cycle since the stack's light turned green, when the stack is due
    seed: int  # of the drivers' own random numbers
    drivers: tuple[Adversary, ...]  # the first has the id 1. One for whom there is no room is left out of the episode
    hazard: ScriptedHazard | None = None  # it sets the lights, in place of `light_phase`
    weather: str | None = None  # None for that of the settings
    parked: int = 0  # cars at the roadside, at most
    people: int = 0  # likewise
    passage: tuple[float, ...] = ()  # of the stack, as `Stage` takes it, by which the others are timed

    @property
    def subject(self) -> int:
        """The id of the road user whom the encounter is about: its hazard, or else its first driver."""
        return len(self.drivers) + 1 if self.hazard else 1


def offset_bounds(way: Approach) -> tuple[float, float]:
    return OFFSETS.get(way.family.role, OFFSET_ACROSS)


def staged(encounter: Encounter, settings: EpisodeSettings) -> Stage:
    """The encounter's scripted road users. Raises `NoRoom` if its hazard does not fit."""
    own = {"seed": encounter.seed, "weather": encounter.weather or settings.weather}
    settings = settings.model_copy(update=own | {"duration": settings.duration or ENCOUNTER_SECONDS})
    stage = Stage(encounter.site, settings, encounter.passage, len(encounter.drivers) + 1)
    if hazard := encounter.hazard:
        stage.expect_halts()
        stage.show_green()
        MEETINGS[hazard.meeting].script(stage, hazard)
    roadside(stage, encounter.parked, encounter.people)
    return stage


def encounter_spec(encounter: Encounter, settings: EpisodeSettings, programs: Mapping[str, Program]) -> EpisodeSpec:
    """The episode of an encounter. `programs` holds the perception program of each style."""
    try:
        stage = staged(encounter, settings)
    except NoRoom:
        stage = staged(encounter := replace(encounter, hazard=None), settings)
    site, ego, settings = encounter.site, stage.ego, stage.settings
    due, last_tick = stage.time_at(stage.focus), round(stage.over / settings.dt)
    timeline: list[Intervention] = [
        replace(done, poses=done.poses[: last_tick - done.tick]) if isinstance(done, Follow) else done
        for done in stage.timeline
        if not isinstance(done, Enter) and done.tick < last_tick
    ]
    to_green = 0.0
    if stage.lights:
        timeline.insert(0, stage.lights)
    elif site.signal >= 0:
        signal = site.road_map.roads.signals[site.signal]
        into_cycle = encounter.light_phase * float(signal["cycle"])
        timeline.append(lights_for(site, encounter.light_phase, due))
        to_green = float(signal["cycle"]) - into_cycle if into_cycle > signal["green"] + signal["amber"] else 0.0

    entries = [ego, *(done for done in stage.timeline if isinstance(done, Enter))]
    for actor, driver in enumerate(encounter.drivers, 1):
        meeting = stage.time_at(site.path.s[driver.way.meeting])
        if 0.0 < to_green < LONGEST_WAIT and driver.way.family.role not in ALONGSIDE:
            meeting = due + to_green + 1.0 + site.path.seconds(site.focus - 3, driver.way.meeting, 0.0)
        body, program = _body(driver, encounter.seed, actor), at_severity(programs[driver.style], driver.severity)
        meeting = max(meeting + driver.offset, SOONEST)
        entry = entry_for(driver, actor, body, speed_factor_of(program), ego, meeting, settings.dt)
        if entry and all(is_clear_of(entry, other, settings.dt) for other in entries):
            entries.append(replace(entry, driven_for=LONG_DRIVE) if driver.lapse and driver.lapse.is_spell else entry)
            timeline += _settling(driver, entry, program, settings.dt)
            timeline += _lapse(driver, entry, program, meeting, settings.dt)
    ordered = sorted([*sorted(entries, key=lambda entry: entry.actor), *timeline], key=lambda done: done.tick)
    used = {done.style: programs[done.style] for done in ordered if isinstance(done, AssignsDriver) and done.style}
    own = {"duration": stage.over, "vehicles": max(settings.vehicles, len(entries) - 1), "pedestrians": 0, "parked": 0}
    route = route_part(site.road_map, site.route, site.start, stage.last)
    return EpisodeSpec(settings.model_copy(update=own), route, tuple(ordered), used)


def lights_for(site: Site, phase: float, due: float) -> ShiftLights:
    """Shift the lights so that, at the time `due`, the stack's light is `phase` of a cycle past turning green."""
    signal = site.road_map.roads.signals[site.signal]
    return ShiftLights(0, round(phase * float(signal["cycle"]) + float(signal["green_start"]) - due, 2))


def _body(driver: Adversary, seed: int, actor: int) -> Body:
    """A body of the driver's kind, or a car's where that does not fit or may not go."""
    body = draw_body(driver.kind, seed, actor)
    return body if admits(driver.way, body.kind, body.length) else draw_body("car", seed, actor)


def speed_factor_of(program: Program) -> float:
    """How much faster than the road allows a driver goes, by misjudging its own speed."""
    return 1.0 / (1.0 + sum(edit.amount for edit in program.personality if edit.kind == "own_speed"))


def entry_for(
    driver: Adversary, actor: int, body: Body, factor: float, ego: Enter, due: float, dt: float
) -> Enter | None:
    way, path, tick = driver.way, driver.way.path.sped_up(factor), 0
    if way.family.role in ALONGSIDE:
        s = path.s[way.anchor] - driver.offset * max(ego.pose.speed, GAP_SPEED)
        if not path.s[0] <= s <= path.s[-1]:
            return None
        index = path.index_at(s)
        flowing = min(ego.pose.speed / max(float(way.path.speeds[way.anchor]), 0.5), 1.0)  # share of free speed
        cruising = min(path.safe_speed(index, body.length), flowing * float(path.speeds[index]), body.max_speed)
        speed = driver.pace * cruising
    else:
        index = max(path.run_up(way.anchor, due, body.max_speed), earliest_start(path, way.anchor))
        index = _short_of_the_junction(path, index, way.anchor, body.length)
        most = min(path.safe_speed(index, body.length), body.max_speed)
        for speed in np.linspace(most, SLOWEST_START * most, 7):
            early = due - path.seconds(index, way.anchor, speed, body.max_speed)
            if early < 0.05:
                break
        tick = max(round(early / dt), 0)
    point = path.road_map.roads.points[path.rows[index]]
    if 2.0 * point["half_width"] < body.width + 0.2:
        return None
    pose, lanes = path.pose(index, speed), way.lanes_from(index)
    return Enter(tick, actor, body, pose, driver.style, "encounter", driver.severity, lanes)


def _short_of_the_junction(path: LanePath, index: int, anchor: int, length: float) -> int:
    """Move a start back to before the junction in which the driver meets the stack, however soon it is due."""
    clear = path.open_road()
    if path.road_map.roads.lanes["junction"][path.lanes[anchor]] < 0 or not clear[:anchor].any():
        return index
    return min(index, path.index_at(path.s[np.flatnonzero(clear[:anchor])[-1]] - 0.5 * length))


def is_clear_of(entry: Enter, other: Enter, dt: float) -> bool:
    dx, dy = other.pose.x - entry.pose.x, other.pose.y - entry.pose.y
    cos, sin = math.cos(entry.pose.heading), math.sin(entry.pose.heading)
    distance, ahead, aside = math.hypot(dx, dy), dx * cos + dy * sin, abs(dy * cos - dx * sin)
    turned = abs(math.remainder(other.pose.heading - entry.pose.heading, math.tau))
    if entry.tick != other.tick:
        shared = distance < 40.0 and turned < 1.0 and aside < 2.6 + 0.3 * distance * turned
        well_spaced = abs(entry.tick - other.tick) * dt > ENTRY_HEADWAY
        return not shared or (other.actor != EGO_ID and well_spaced and ahead > -1)
    gap = distance - 0.5 * (entry.body.length + other.body.length) - STANDSTILL_GAP
    if turned > 1.8 or aside > 2.6 + 0.6 * distance * turned:
        return gap > -STANDSTILL_GAP or aside > 2.6
    follower, leader = (entry.pose.speed, other.pose.speed) if ahead > 0.0 else (other.pose.speed, entry.pose.speed)
    return gap > LEAST_TIME_GAP * follower + max(follower - leader, 0.0) ** 2 / (2.0 * FIRM_BRAKE)


def settled_tick(dt: float) -> int:
    """The first tick at which a hazard may arise."""
    return math.ceil(round(SETTLED_SECONDS / dt, 6))


def _settling(driver: Adversary, entry: Enter, program: Program, dt: float) -> Iterator[Intervention]:
    """Keeps a driver in its lane at first: it is sober, and puts off a lane change that it has to make."""
    way, tick, actor = driver.way, settled_tick(dt), entry.actor
    if entry.tick >= tick:
        return
    if program.physiology:
        yield Revise(entry.tick, actor, program.model_copy(update={"physiology": ()}))
        yield Revise(tick, actor, program)
    lane_ends = (way.path.road_map.roads.lanes["merge_by"][list(entry.way)] < FAR).any()
    if way.family.role == "merging" or (way.family.role == "beside" and lane_ends):
        yield Deliberate(entry.tick, actor)
        yield Choose(entry.tick, actor, "lane_change", -way.family.side, -1, proceed=False)
        yield Deliberate(tick, actor, on=False)


def _lapse(driver: Adversary, entry: Enter, program: Program, due: float, dt: float) -> Iterator[Intervention]:
    """The interventions for a driver's lapse. One that would begin too soon is put off, as far as LAPSE_END allows."""
    if driver.lapse is None:
        return
    end = max(due + driver.lapse.end, min(SETTLED_SECONDS + driver.lapse.duration, due + LAPSE_END[1]))
    tick = max(round((end - driver.lapse.duration) / dt), entry.tick, settled_tick(dt))
    if end - tick * dt > dt and driver.lapse.is_spell:
        yield Revise(tick, entry.actor, in_a_spell(program, driver.lapse.kind))
        yield Revise(round(end / dt), entry.actor, program)
    elif end - tick * dt > dt:
        lapsing = program.model_copy(update={"attention": LAPSES[driver.lapse.kind][0]})
        yield Revise(tick, entry.actor, lapsing)
        yield Lapse(tick, entry.actor, round(end - tick * dt, 2))
