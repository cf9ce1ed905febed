"""The kinds of scripted meeting: who can take part in each, and what a site must offer for it."""

from collections.abc import Callable
from typing import NamedTuple

from hdsim.roads.footways.tables import STREET_LIMIT
from hdsim.roads.tables import LEFT, RIGHT
from hdsim_scenarios.hazards import ahead, on_foot, standing, traffic
from hdsim_scenarios.hazards.stage import OBSTACLE, ON_FOOT, PARKED, ScriptedHazard, Stage
from hdsim_scenarios.sites.site import Approach, Site

MOTORS = ("car", "van", "truck", "bus", "motorcycle")
VEHICLES = (*MOTORS, "cyclist")
WIDE, TALL = MOTORS[:4], ("van", "truck", "bus")
STANDING = (*VEHICLES, PARKED, OBSTACLE)
ONCOMING, ACROSS = 0, (LEFT, RIGHT)  # sides

Slot = tuple[int, Approach | None]  # the side and the way of a hazard


class Meeting(NamedTuple):
    script: Callable[[Stage, ScriptedHazard], None]
    users: tuple[str, ...]
    slots: Callable[[Site], list[Slot]]
    needs: str  # what the routes lack, if it fits nowhere
    seconds: tuple[str, ...] = ()  # the kinds of a second vehicle, if it needs one
    company: tuple[str, ...] = ("behind",)  # the roles of drivers who cannot get in the way of its script
    is_timed: bool = True  # it misses a stack that comes sooner or later than expected
    vehicles: int = 1  # the most that it places
    is_at_red: bool = False  # the stack's light is red, where for any other it is green
    gap: tuple[float, float] | None = None  # s that the offset ranges over, if it sets a gap that the stack may take


def _either_side(site: Site) -> list[Slot]:
    return [(LEFT, None), (RIGHT, None)]


def _kerb_side(site: Site) -> list[Slot]:
    return [(int(site.road_map.roads.lanes["kerb_side"][site.lane]), None)]


def _where(holds: Callable[[Site], object], slots: Callable[[Site], list[Slot]]) -> Callable[[Site], list[Slot]]:
    return lambda site: slots(site) if holds(site) else []


def _is_street(site: Site) -> bool:
    return bool(site.path.points["limit"][site.focus] <= STREET_LIMIT)


def _is_road(site: Site) -> bool:
    return site.manoeuvre[0] == "road"


def _has_lights(site: Site) -> bool:
    return site.manoeuvre[0] == "lights"


def _is_open_street(site: Site) -> bool:
    return _is_road(site) and _is_street(site)


def _beside(site: Site) -> list[Slot]:
    return [(way.family.side, None) for way in site.ways if way.family.role == "beside"]


def _changed_to(site: Site) -> list[Slot]:
    return [(way.family.side, way) for way in site.ways if way.family[:2] == ("beside", site.lane_change)]


def _turns_to_the_kerb(site: Site) -> bool:
    return not _is_road(site) and site.manoeuvre[1] == _kerb_side(site)[0][0]


def _with_duty(*duties: str, sides: tuple[int, ...] = (LEFT, RIGHT, ONCOMING)) -> Callable[[Site], list[Slot]]:
    roles = {"from_left": LEFT, "from_right": RIGHT, "oncoming": ONCOMING}
    return lambda site: [
        (roles[way.family.role], way)
        for way in site.ways
        if way.family.duty in duties and roles[way.family.role] in sides
    ]


_ROAD, _STREET = "enough open road", f"open road with a limit of {STREET_LIMIT * 3.6:.0f} km/h or less"
_GIVING_WAY, _LIGHTS = "a junction at which the stack gives way", "a junction with lights"
_PRIORITY = "a junction at which the stack has priority"
_BOUND_TO_STOP = _with_duty("yields", "other_phase", sides=ACROSS)
_PASSING = ("behind", "beside", "oncoming")


def _in_lane(
    script: Callable[[Stage, ScriptedHazard], None], users: tuple[str, ...], slots: Callable[[Site], list[Slot]]
) -> Meeting:
    return Meeting(script, users, slots, _ROAD, company=_PASSING, is_timed=False)


MEETINGS = {
    "stopped": _in_lane(standing.stopped, (*STANDING, *ON_FOOT), _either_side),
    "partly_in_lane": _in_lane(standing.partly_in_lane, STANDING, _either_side),
    "close_beside": Meeting(standing.close_beside, (*WIDE, PARKED), _either_side, _ROAD, is_timed=False),
    "stands_across": Meeting(standing.stands_across, WIDE, _either_side, _ROAD, is_timed=False),
    "queue": Meeting(
        standing.queue,
        MOTORS,
        _where(_has_lights, _kerb_side),
        _LIGHTS,
        is_timed=False,
        vehicles=standing.MOST_QUEUED,
        is_at_red=True,
    ),
    "revealed": Meeting(
        ahead.revealed,
        STANDING,
        _where(_is_road, _either_side),
        "a second lane on open road",
        WIDE,
        is_timed=False,
        vehicles=2,
    ),
    "lead_brakes": _in_lane(ahead.brakes, MOTORS, _kerb_side),
    "lead_slow": _in_lane(ahead.slow, VEHICLES, _kerb_side),
    "walks_along": _in_lane(ahead.slow, ON_FOOT, _where(_is_road, _kerb_side)),
    "cuts_in": Meeting(ahead.cuts_in, VEHICLES, _beside, "a second lane in the stack's direction"),
    "pulls_out": Meeting(ahead.pulls_out, VEHICLES, _where(_is_road, _kerb_side), "open road beside the kerb"),
    "walks_across": Meeting(on_foot.crosses, ON_FOOT, _where(_is_street, _either_side), _STREET),
    "crosses_at_red": Meeting(
        on_foot.crosses_at_red,
        ON_FOOT,
        _where(lambda site: _has_lights(site) and _is_street(site), _kerb_side),
        _LIGHTS,
        is_at_red=True,
    ),
    "steps_out": Meeting(on_foot.steps_out, ON_FOOT, _where(_is_open_street, _either_side), _STREET, WIDE),
    "has_priority": Meeting(
        traffic.keeps_going, VEHICLES, _with_duty("has_priority", sides=ACROSS), _GIVING_WAY, gap=traffic.LATE
    ),
    "turn_across": Meeting(
        traffic.keeps_going,
        VEHICLES,
        _with_duty("has_priority", sides=(ONCOMING,)),
        "a turn across oncoming traffic",
        gap=traffic.LATE,
    ),
    "priority_stream": Meeting(
        traffic.stream,
        VEHICLES,
        _with_duty("has_priority"),
        _GIVING_WAY,
        MOTORS,
        vehicles=traffic.MOST_IN_A_STREAM,
        gap=traffic.FIRST_GAP,
    ),
    "priority_hidden": Meeting(
        traffic.hidden, VEHICLES, _with_duty("has_priority"), _GIVING_WAY, WIDE, vehicles=2, gap=traffic.LATE
    ),
    "runs_through": Meeting(traffic.keeps_going, VEHICLES, _BOUND_TO_STOP, _PRIORITY),
    "runs_through_hidden": Meeting(traffic.hidden, VEHICLES, _BOUND_TO_STOP, _PRIORITY, WIDE, vehicles=2),
    "has_green": Meeting(
        traffic.has_green,
        VEHICLES,
        _where(lambda site: site.signal >= 0, _with_duty("other_phase")),
        _LIGHTS,
        vehicles=2,
        is_at_red=True,
    ),
    "takes_the_gap": Meeting(traffic.takes_the_gap, VEHICLES, _with_duty("yields"), _PRIORITY),
    "in_next_lane": Meeting(traffic.in_the_next_lane, MOTORS, _changed_to, "a lane change"),
    "along_the_kerb": Meeting(
        traffic.along_the_kerb, ("cyclist",), _where(_turns_to_the_kerb, _kerb_side), "a turn towards the kerb"
    ),
}
