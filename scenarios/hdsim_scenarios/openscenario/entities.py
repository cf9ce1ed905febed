"""An OpenSCENARIO entity: its box and limits as the file gives them, its state, and how it moves by default."""

import cmath
import math
from collections.abc import Sequence
from typing import Any

from hdsim.engine.backend import Pose
from hdsim.engine.bodies import WHEELBASE_SHARE, Body, draw_body
from hdsim.engine.dynamics import STANDSTILL
from hdsim.jit import Record
from hdsim.roads.opendrive.coordinates import Leg, RoadCoordinates, RoadPlace, place_at
from hdsim_scenarios.openscenario.document import Node
from hdsim_scenarios.openscenario.shapes import Path, Spot, turn

FASTEST, LARGEST_BOX = 100.0, 50.0  # m/s; m
HARDEST = 12.0  # m/s² of any body's pedals
AT_REST = 1e-3  # m/s, for a scripted entity
REJOINING = 0.2  # m sideways for each m, at which an entity gets back to the lane of its route
ACROSS = 0.5  # sine of the angle to the road, above which an entity goes straight on and not along its lane
STYLE_PROPERTY, KIND_PROPERTY = "hdsim_style", "hdsim_kind"

_KINDS = {"car": "car", "van": "van", "bus": "bus", "motorbike": "motorcycle", "bicycle": "cyclist"}
_KINDS |= dict.fromkeys(("truck", "trailer", "semitrailer"), "truck") | dict.fromkeys(("train", "tram"), "bus")
# ScenarioRunner's controllers that only carry out the storyboard's actions, and its autopilot.
_OBEDIENT = ("", "npc_vehicle_control", "simple_vehicle_control", "vehicle_longitudinal_control", "pedestrian_control")
_AUTOPILOT = "carla_auto_pilot_control"


def properties(node: Node) -> dict[str, str]:
    found = node.optional("Properties")
    node.ignore("Properties")
    return {each.text("name", ""): each.text("value", "") for each in found.children("Property")} if found else {}


class Controller:
    """What a file's <Controller> means here: one of hdsim's drivers, the storyboard itself, or somebody's program."""

    def __init__(self, node: Node) -> None:
        given = properties(node)
        module = given.get("module", "").removesuffix(".py")
        self.node, self.name = node, node.text("name", "")
        self.style = given.get(STYLE_PROPERTY) or ("normal" if module == _AUTOPILOT else None)
        self.is_foreign = not (self.style or (module in _OBEDIENT and (module or self.name == "DefaultController")))
        node.ignore()


class Entity:
    """Its position is that of the file's reference point, which for a vehicle is the centre of its rear axle."""

    def __init__(self, node: Node, roads: RoadCoordinates) -> None:
        self.name, self.node, self.id, self.roads = node.text("name"), node, 0, roads
        self._read(node.choice("Vehicle", "Pedestrian", "MiscObject"))
        self.controllers = [Controller(each.choice("Controller")) for each in node.children("ObjectController")]
        self.is_present = False
        self.is_scripted = True  # else the stack or a driver moves it, and its state is copied from the world
        self.position, self.heading, self.speed, self.velocity, self.accel = 0j, 0.0, 0.0, 0j, 0j
        self.travelled, self.standing, self.at_the_end = 0.0, 0.0, -1.0  # m; s; s at the end of the roads, or -1
        self.indicator = 0
        self.route: Sequence[Leg] = ()
        self._astray = 0.0  # m beside the lane of a turn on its route, to which its own lane did not lead
        self.path: Path | None = None  # the trajectory that it is on
        self.path_s = 0.0
        self.has_moved = False  # in this step, by an action
        self.is_between_lanes = False  # its `place` is measured from the lane to which it is changing
        self.actions: dict[str, Any] = {}  # the running `Action` in each domain
        self._place: RoadPlace | None = None
        self._is_located = self._was_at_the_end = False
        self._stated_z: float | None = None
        self._before: tuple[complex, complex] | None = None  # its position and velocity; None after a jump

    def _read(self, node: Node) -> None:
        box = node.child("BoundingBox")
        centre, size = box.child("Center"), box.child("Dimensions")
        self.centre = complex(*(centre.number(axis, 0.0, -LARGEST_BOX, LARGEST_BOX) for axis in "xy"))
        length, width, height = (
            max(size.number(name, low=0.0, high=LARGEST_BOX), 0.01) for name in ("length", "width", "height")
        )
        self.length, self.width, self.type = length, width, node.tag
        limits, axles = node.optional("Performance"), node.optional("Axles")
        self.max_speed, self.max_accel, self.max_brake = (
            limits.amount(name) if limits else math.inf for name in ("maxSpeed", "maxAcceleration", "maxDeceleration")
        )
        self.max_speed = min(self.max_speed, FASTEST)
        front, rear = (axles.optional(tag) if axles else None for tag in ("FrontAxle", "RearAxle"))
        wheelbase = front.number("positionX") - rear.number("positionX") if front and rear else 0.0
        wheelbase = wheelbase if 0.0 < wheelbase <= length else WHEELBASE_SHARE * length
        kind = "pedestrian" if node.tag == "Pedestrian" else "obstacle"
        if node.tag == "Vehicle":
            kind = _KINDS[node.word("vehicleCategory", _KINDS)]
        node.text("pedestrianCategory", node.text("miscObjectCategory", ""))
        node.ignore("Axles", "TrailerHitch", "TrailerCoupler")
        for trailer in (each for holder in node.children("Trailer") for each in holder.children()):
            if trailer.tag != "TrailerRef" or trailer.text("entityRef"):
                raise trailer.unsupported()
        self.properties = properties(node)
        kind = "obstacle" if self.properties.get(KIND_PROPERTY) == "obstacle" else kind
        pedals = min(self.max_accel, HARDEST), min(self.max_brake, HARDEST)
        steering = draw_body("pedestrian" if kind == "pedestrian" else "car", 0, 0)[8:10]  # the angle and its rate
        self.body = Body(kind, length, width, height, wheelbase, self.max_speed, *pedals, *steering)

    # Its box, for `hdsim.geometry`.

    @property
    def x(self) -> float:
        return self.middle.real

    @property
    def y(self) -> float:
        return self.middle.imag

    @property
    def cos(self) -> float:
        return math.cos(self.heading)

    @property
    def sin(self) -> float:
        return math.sin(self.heading)

    @property
    def facing(self) -> complex:
        return cmath.rect(1.0, self.heading)

    @property
    def middle(self) -> complex:
        return self.position + self.centre * self.facing

    @property
    def corners(self) -> list[complex]:
        middle, facing = self.middle, self.facing
        return [middle + 0.5 * complex(a * self.length, b * self.width) * facing for a in (1, -1) for b in (1, -1)]

    @property
    def pose(self) -> Pose:
        """As the engine has it, rounded so that a timeline stays short."""
        middle, z = self.middle, 0.0 if self.roads.is_flat else self.place.pose()[1]
        x, y, heading = round(middle.real, 4), round(middle.imag, 4), round(turn(self.heading), 5)
        return Pose(x, y, round(z, 3), heading, round(self.speed, 4))

    # Its place on the roads.

    @property
    def place(self) -> RoadPlace:
        if not self._is_located or self._place is None:
            self._place = self.roads.locate(self.position, self.heading, self._stated_z, self._place, self.route)
            self._is_located, self._stated_z = True, None
        return self._place

    @property
    def lane(self) -> int:
        place = self.place
        return place_at(place.frame, place.s, place.t).lane if self.is_between_lanes else place.lane

    @property
    def direction(self) -> int:
        """1 if it faces along its road's s, and else -1."""
        place = self.place
        return 1 if math.cos(self.heading - place.frame.pose(place.s, 0.0)[2]) > -1e-9 else -1

    @property
    def spot(self) -> Spot:
        return Spot(self.position, self.heading, True, self.place)

    def teleport(self, spot: Spot) -> None:
        self.position, self.heading, self.is_present, self._before = spot.position, spot.heading, True, None
        self._place, self._is_located, self._stated_z = spot.place, spot.place is not None, spot.z
        self._was_at_the_end = False

    def delete(self) -> None:
        self.is_present = False
        for action in list(self.actions.values()):
            action.drop(self)

    def take(self, route: Sequence[Leg]) -> None:
        """In a junction, several roads fit a position. One that is on the route is then the one meant."""
        self.route = route
        if self._place and self._place.frame.road.junction and all(leg.frame is not self._place.frame for leg in route):
            self._place = None

    def indicate(self, side: int, is_on: bool) -> None:
        self.indicator = side if is_on else self.indicator * (self.indicator != side)

    def move_to(self, position: complex, heading: float) -> None:
        self.position, self.heading, self._is_located = position, heading, False

    def set_place(self, place: RoadPlace, direction: int, slant: float = 0.0) -> None:
        """`slant` is its angle to the left of the road's direction."""
        self.position, _, way = place.pose()
        self.heading, self._place, self._is_located = way + slant + math.pi * (direction < 0), place, True

    def go_along(self, metres: float, slant: float | None = None) -> None:
        """Along its lane, the way that it faces. Its angle to the road stays, unless `slant` gives one."""
        place, direction = self.place, self.direction
        if slant is None:
            slant = turn(self.heading - place.frame.pose(place.s, 0.0)[2] - math.pi * (direction < 0))
        sign, ds = -1 if metres < 0.0 else 1, abs(metres) / place.frame.stretch(place.s, place.t)
        aside = abs(place.offset)
        place, onward, has_ended = self.roads.advance(place, sign * direction, ds, self.route)
        if self.route and place.frame is not self.place.frame:
            self._astray += max(abs(place.offset) - aside, 0.0)
        back = min(self._astray, REJOINING * ds, abs(place.offset))
        place, self._astray = (
            place._replace(offset=place.offset - math.copysign(back, place.offset)),
            self._astray - back,
        )
        self.set_place(place, sign * onward, slant)
        self.at_the_end = max(self.at_the_end, 0.0) if has_ended else -1.0

    def go_on(self, metres: float) -> None:
        """Move as the standard's default controller does."""
        place = self.place
        if abs(math.sin(self.heading - place.frame.pose(place.s, 0.0)[2])) > ACROSS:
            self.move_to(self.position + metres * self.facing, self.heading)
            return
        self.go_along(metres)
        self.speed *= not (self._was_at_the_end and self.at_the_end >= 0.0)

    def copy_from(self, actor: Record) -> None:
        x, y, heading, self.speed = (float(actor[name]) for name in ("x", "y", "heading", "speed"))
        self.move_to(complex(x, y) - self.centre * cmath.rect(1.0, heading), heading)
        if self.path:
            self.path_s = self.path.project(self.position, self.path_s)[0]

    def account(self, dt: float) -> None:
        """Derive its rates and timers from the step that it has just taken."""
        velocity = self.speed * self.facing
        if self._before and dt:
            velocity = (self.position - self._before[0]) / dt
            self.travelled += abs(self.position - self._before[0])
            self.accel = (velocity - self._before[1]) / dt
        if self._before is None:  # only now, so that every trigger in the step of a teleport sees the same
            self.at_the_end = -1.0
        self.velocity, self._before, self.has_moved = velocity, (self.position, velocity), False
        self.standing = self.standing + dt if abs(self.speed) < (AT_REST if self.is_scripted else STANDSTILL) else 0.0
        self.at_the_end += dt * (self._was_at_the_end and self.at_the_end >= 0.0)
        self._was_at_the_end = self.at_the_end >= 0.0
