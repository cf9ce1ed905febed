"""Writes small OpenSCENARIO files, and plays their storyboards."""

from hdsim_scenarios.loaders import load_scenario
from hdsim_scenarios.openscenario.document import Document
from hdsim_scenarios.openscenario.storyboard import read_storyboard
from hdsim_sim.episode import simulate
from support.opendrive import document, lane, road, section
from support.pages import ROOT

EXAMPLE = ROOT / "examples" / "openscenario"
STRAIGHT = document(road(1, 2000, section(lane(1), lane(-1), lane(-2), lane(-3, 2.0, "sidewalk"))))


def tag(_name, *inner, **attributes):
    """`A/B` nests, and the attributes go to the innermost."""
    first, _, rest = _name.partition("/")
    if rest:
        return tag(first, tag(rest, *inner, **attributes))
    pairs = "".join(
        f' {key.rstrip("_")}="{str(value).lower() if isinstance(value, bool) else value}"'
        for key, value in attributes.items()
    )
    return f"\n<{first}{pairs}>{''.join(inner)}</{first}>"


def box(length, width, height, ahead=0.0):
    size = tag("Dimensions", length=length, width=width, height=height)
    return tag("BoundingBox", tag("Center", x=ahead, y=0, z=height / 2), size)


def car(name, *more, accel=10):
    limits = tag("Performance", maxSpeed=70, maxAcceleration=accel, maxDeceleration=10)
    return tag(
        "ScenarioObject",
        tag("Vehicle", box(5, 2, 1.5, 1.4), limits, name="car", vehicleCategory="car"),
        *more,
        name=name,
    )


def pedestrian(name):
    return tag("ScenarioObject", tag("Pedestrian", box(0.5, 0.5, 1.8), name="adult"), name=name)


def wall(name, length):
    return tag("ScenarioObject", tag("MiscObject", box(length, 0.3, 3.0), name="wall"), name=name)


def controller(**properties):
    given = (tag("Property", name=name, value=value) for name, value in properties.items())
    return tag("ObjectController/Controller", tag("Properties", *given), name="Own")


def on_lane(s, lane=-1, *inner, road=1, **more):
    return tag("Position/LanePosition", *inner, roadId=road, laneId=lane, s=s, **more)


def at(x, y, **more):
    return tag("Position/WorldPosition", x=x, y=y, **more)


def dynamics(name, shape, dimension, value):
    return tag(name, dynamicsShape=shape, dynamicsDimension=dimension, value=value)


def speed(value, shape="step", dimension="time", over=0):
    goal = tag("SpeedActionTarget/AbsoluteTargetSpeed", value=value)
    return tag(
        "PrivateAction/LongitudinalAction/SpeedAction", dynamics("SpeedActionDynamics", shape, dimension, over), goal
    )


def change_lane(lane, shape="sinusoidal", dimension="time", over=3):
    how, goal = (
        dynamics("LaneChangeActionDynamics", shape, dimension, over),
        tag("LaneChangeTarget/AbsoluteTargetLane", value=lane),
    )
    return tag("PrivateAction/LateralAction/LaneChangeAction", how, goal)


def follow(shape, timing="<None/>"):
    path = tag("TrajectoryRef/Trajectory", tag("Shape", shape), name="path", closed=False)
    mode = tag("TrajectoryFollowingMode", followingMode="position")
    return tag("PrivateAction/RoutingAction/FollowTrajectoryAction", path, tag("TimeReference", timing), mode)


def start(name, position, value=0, *more):
    return tag("Private", tag("PrivateAction/TeleportAction", position), speed(value), *more, entityRef=name)


def condition(inner, edge="none", delay=0):
    return tag("Condition", inner, name="c", conditionEdge=edge, delay=delay)


def time_is(rule, value, **more):
    return condition(tag("ByValueCondition/SimulationTimeCondition", rule=rule, value=value), **more)


def after(seconds):
    return time_is("greaterOrEqual", seconds)


def of_entity(name, inner, **more):
    who = tag("TriggeringEntities", tag("EntityRef", entityRef=name), triggeringEntitiesRule="any")
    return condition(tag("ByEntityCondition", who, tag("EntityCondition", inner)), **more)


def state_is(name, state, kind="event"):
    inner = {"storyboardElementType": kind, "storyboardElementRef": name, "state": state}
    return condition(tag("ByValueCondition/StoryboardElementStateCondition", **inner))


def event(name, action, *conditions, priority="parallel", runs=1):
    trigger = tag("StartTrigger/ConditionGroup", *conditions) if conditions else ""
    return tag(
        "Event",
        tag("Action", action, name=f"{name}Action"),
        trigger,
        name=name,
        priority=priority,
        maximumExecutionCount=runs,
    )


def group(actor, *events):
    actors = tag("Actors", tag("EntityRef", entityRef=actor), selectTriggeringEntities=False)
    return tag("ManeuverGroup", actors, tag("Maneuver", *events, name="m"), name=actor, maximumExecutionCount=1)


def parameter(name, value, *inner, kind="double"):
    return tag("ParameterDeclaration", *inner, name=name, parameterType=kind, value=value)


def write(folder, entities, init, *groups, stop=None, head="", roads=STRAIGHT, signals="", minor=3, about=""):
    (folder / "road.xodr").write_text(roads)
    story = tag("Story", tag("Act", *groups, name="act"), name="story") if groups else ""
    board = tag("Storyboard", tag("Init/Actions", *init), story, tag("StopTrigger/ConditionGroup", stop or after(10)))
    network = tag("RoadNetwork", tag("LogicFile", filepath="road.xodr"), signals)
    header = tag("FileHeader", revMajor=1, revMinor=minor, description=about)
    (path := folder / "test.xosc").write_text(
        tag("OpenSCENARIO", header, head, network, tag("Entities", *entities), board)
    )
    return path


def vary(path, *distributions, kind="Deterministic", **attributes):
    inner = tag("ScenarioFile", filepath=path.name), tag(kind, *distributions, **attributes)
    text = tag("OpenSCENARIO", tag("FileHeader", revMajor=1, revMinor=3), tag("ParameterValueDistribution", *inner))
    (variation := path.with_name("variation.xosc")).write_text(text)
    return variation


def played(path, seconds, dt=0.05, **given):
    """The storyboard by itself, after so many seconds."""
    storyboard = read_storyboard(Document(path, given), str(path.with_name("road.xodr")), "map")
    storyboard.stage.document.check_all_used()
    storyboard.start()
    for _ in range(round(seconds / dt)):
        storyboard.step(dt)
    return storyboard.stage


def episode_of(path, **flags):
    scenario = load_scenario(path)
    return simulate(scenario.episode(scenario.settings(flags)))


def rows_of(record, name):
    table = record.trajectories().to_pydict()
    wanted = record.summary["actor_ids"][name]
    return [{key: values[row] for key, values in table.items()} for row, id in enumerate(table["id"]) if id == wanted]
