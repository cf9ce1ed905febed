"""The types of an episode's JSON files. What is written and what is read are both checked against them.

Other keys are kept, unchecked. A key that a later release adds must be `NotRequired`, since earlier episodes lack it.
"""

from functools import cache
from typing import Annotated, Any, Literal, TypeVar, cast

from pydantic import AfterValidator, Field, FiniteFloat, TypeAdapter, ValidationInfo
from typing_extensions import NotRequired, TypedDict

from hdsim.engine.kinds import EGO_ID, KIND_NAMES

LARGEST = 1e13  # bound on any stored quantity; a map's coordinates stay below a tenth of it

Status = Literal[
    "completed", "collided", "blocked", "deviated", "timeout", "stack_error", "stack_timeout", "simulator_error"
]
Verdict = Literal["at_fault", "avoidable", "unavoidable"]
Infraction = Literal["collisions_pedestrian", "collisions_vehicle", "collisions_layout", "red_light", "stop_infraction"]


def _in_the_episode(t: float, info: ValidationInfo) -> float:
    """Check that a time lies within the episode, whose length in seconds is the validation's context."""
    if t > (info.context or 0.0) + 1e-3:
        raise ValueError(f"the episode lasts only {info.context:g} s")
    return t


Number = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]
Amount = Annotated[float, Field(ge=0.0, le=LARGEST)]
Percent = Annotated[float, Field(ge=0.0, le=100.001)]
Time = Annotated[Amount, AfterValidator(_in_the_episode)]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Id = Annotated[int, Field(ge=0, lt=2**31)]
Word = Annotated[str, Field(pattern=r"^\w{1,60}$")]  # it may become part of a file's name


class _Sensors(TypedDict):
    ground_truth: bool


class StoredSettings(TypedDict):
    """The settings that readers of a saved episode need. `EpisodeSettings` has them all."""

    backend: str
    map: str
    signals: Literal["auto", "map", "none"]
    vehicles: Id
    pedestrians: Id
    parked: Id
    traffic: str
    weather: str
    stack: str | None
    sensors: _Sensors
    rules: Literal["1.0", "2.0", "2.1", "longest6", "bench2drive"]
    after_collision: str
    dt: Annotated[float, Field(ge=0.001, le=1.0)]
    record: bool


class _Map(TypedDict):
    name: str
    digest: str
    file: Annotated[str, Field(pattern=r"^[^\x00]*\.xodr\.gz$")] | None  # relative to the episode's folder
    notes: list[str]
    unlit: NotRequired[list[str]]  # ids of the signals for which another simulator had no light


class Jam(TypedDict):
    t: Amount  # s, when its longest wait began
    seconds: Amount
    place: str | None  # the road or junction of the vehicle at its head
    x: Number
    y: Number
    vehicles: Count  # the most that were in it at once


class RouteSummary(TypedDict):
    id: str
    length: Amount
    notes: NotRequired[list[str]]


class Measures(TypedDict):
    route_completion: Percent
    outside_lanes_percent: Amount
    distance_m: Amount
    speeding_s: Amount
    min_speed_percents: list[Number]
    infractions: dict[Infraction, Annotated[int, Field(ge=0, le=100_000)]]
    unscored_collisions: NotRequired[Count]  # the stack's that its rules leave out of `infractions`


class Violation(TypedDict):
    kind: Word
    t: Amount
    x: Number
    y: Number
    place: str | None
    text: str
    size: NotRequired[dict[Word, Amount]]


class Progress(TypedDict):
    distance_m: Amount
    reference_m: Amount
    ratio: Amount


class Comfort(TypedDict):
    comfortable: bool
    exceeded: list[Word]
    acceleration: Amount
    deceleration: Amount
    lateral_acceleration: Amount
    longitudinal_jerk: Amount
    jerk: Amount
    yaw_rate: Amount
    yaw_acceleration: Amount


class Review(TypedDict):
    violations: list[Violation]
    progress: Progress | None
    comfort: Comfort | None
    blocked_by: Literal["traffic", "stack"] | None
    top_speed: Amount
    final_speed: Number
    peak_braking: Amount
    scenario_completion: NotRequired[Percent]


class ConditionResult(TypedDict):
    text: str
    passed: bool


class CaseFailure(TypedDict):
    """The failure that a case was cut from. `t` is when it is due in the case."""

    id: Word
    other: Id
    t: Amount


class ScenarioResult(TypedDict):
    name: str
    failure: NotRequired[CaseFailure]
    values: NotRequired[dict[str, Any]]
    conditions: NotRequired[list[ConditionResult]]
    encountered: NotRequired[bool | None]
    entities: NotRequired[dict[str, str]]  # who moved each OpenSCENARIO entity: stack, script, or a driver's style
    notes: NotRequired[list[str]]  # on what in its file was not used
    happened: NotRequired[dict[str, Any]]  # the types of encounter that each named actor had with the stack


class _ModelUse(TypedDict):
    calls: Count
    prompt_tokens: Count
    completion_tokens: Count
    cached: Count
    rejected: Count
    fallback: str | None


class _Monitor(TypedDict):
    alarm_t: Amount | None
    impact_t: Amount | None


class _Carla(TypedDict):
    unmatched_lights: Count
    unseen_actors: Count


class _Versions(TypedDict):
    hdsim: Annotated[str, Field(pattern=r"^[\w.+!-]{1,60}$")]


class Stub(TypedDict):
    """The episode.json of an episode whose worker process failed."""

    format: int
    settings: StoredSettings
    seed: Count
    status: Literal["simulator_error"]
    error: str


class Summary(TypedDict):
    """The content of episode.json."""

    format: int
    status: Status
    error: str | None
    seed: Count
    settings: StoredSettings
    versions: _Versions
    trace_hash: str
    ticks: Id
    simulated_s: Amount
    wall_s: Amount
    vehicle_steps: Count
    mean_speed: Amount
    collisions: NotRequired[Count]
    jams: NotRequired[list[Jam]]
    map: _Map
    route: RouteSummary | None
    programs: dict[str, Any]
    llm: NotRequired[_ModelUse | None]
    style_notes: NotRequired[list[str]]
    measures: NotRequired[Measures]
    review: NotRequired[Review]
    scenario: NotRequired[ScenarioResult]
    actor_ids: NotRequired[dict[str, Id]]  # of the actors that a scenario's file names
    monitor: NotRequired[_Monitor]
    carla: NotRequired[_Carla]
    stack_files: NotRequired[dict[str, str]]  # digests of the user's modules that the stack imported
    against_files: NotRequired[dict[str, str]]  # and of those that the stack of --against did


class StoredRoute(TypedDict):
    """The content of route.json."""

    format: int
    id: str
    lanes: Annotated[list[Id], Field(min_length=1)]
    start_s: Number
    end_s: Number
    points: Annotated[list[Annotated[list[Number], Field(min_length=3, max_length=3)]], Field(min_length=2)]
    point_lanes: list[Id]
    length: Amount
    scenario_count: Count
    source: str
    speed: NotRequired[Annotated[float, Field(ge=-1e4, le=1e4)]]
    is_path: NotRequired[bool]


class StoredTimeline(TypedDict):
    """The content of timeline.json. Each intervention is checked later, as it is constructed."""

    format: int
    interventions: list[dict[str, Any]]


class _Event(TypedDict):
    """A line of events.jsonl."""

    t: Time
    kind: Word
    actors: Annotated[list[Id], Field(min_length=1)]


class _PlacedEvent(_Event):
    x: Number
    y: Number
    place: str | None


class _Collision(_PlacedEvent):
    closing_speed: Number
    styles: Annotated[list[str], Field(min_length=2, max_length=2)]
    type: NotRequired[Word]


class _Lapse(_Event):
    duration: Number


class _Alarm(_Event):
    hand_over: bool


_EVENTS: dict[str, type] = {
    "collision": _Collision,
    "red_light": _PlacedEvent,
    "stop_infraction": _PlacedEvent,
    "lapse": _Lapse,
    "alarm": _Alarm,
}


class _Track(TypedDict):
    t: list[Number]
    x: list[Number]
    y: list[Number]
    heading: list[Number]


def _of_one_length(track: dict[str, Any]) -> dict[str, Any]:
    if len({len(each) for each in track.values() if isinstance(each, list)}) > 1:
        raise ValueError("its lists should have one length")
    return track


class _Ghost(_Track):
    """The reference driver's run in the stack's place."""

    avoids: bool
    speed: list[Number]
    other: NotRequired[Annotated[_Track, AfterValidator(_of_one_length)] | None]


class Evidence(TypedDict):
    text: str
    rule: str | None
    hazard_t: Time | None
    last_takeover_t: Time | None
    decided_by: NotRequired[Literal["rule", "approach", "escape", "mitigation"] | None]
    manoeuvre: NotRequired[str | None]
    least_gap: NotRequired[Amount | None]
    reference_speed: NotRequired[Amount | None]


class _EvidenceWithGhost(Evidence):
    ghost: Annotated[_Ghost, AfterValidator(_of_one_length)] | None


class _Edit(TypedDict):
    actor: Id


class Cause(TypedDict):
    text: str
    kind: str
    edits: list[_Edit]


class Experiment(TypedDict):
    change: str  # in words that follow "if"
    outcome: str  # avoided, milder or same


class Mechanism(TypedDict):
    text: str  # what was measured of the stack, if anything
    experiments: list[Experiment]


class _Encounter(TypedDict):
    t: Time
    x: Number
    y: Number
    place: str | None
    other: Id
    other_kind: Literal[KIND_NAMES]  # type: ignore[valid-type]
    other_style: str


class JudgedCollision(_Encounter):
    """A collision of the stack, with its verdict."""

    closing_speed: Number
    type: Word
    verdict: Verdict
    to_fix: NotRequired[bool]
    group: NotRequired[Word | None]
    mechanism: NotRequired[Mechanism | None]
    regression: NotRequired[bool | None]  # the stack of --against met this hazard, and passed
    speed: NotRequired[Amount | None]
    other_speed: NotRequired[Amount | None]
    relative_speed: NotRequired[Amount | None]
    delta_v: NotRequired[Amount | None]
    harm: NotRequired[Annotated[float, Field(ge=0.0, le=1.0)] | None]


class Failure(JudgedCollision):
    evidence: _EvidenceWithGhost
    cause: Cause | None


class _Margins(TypedDict):
    ttc: FiniteFloat | None
    pet: FiniteFloat | None
    clearance: FiniteFloat | None
    braking: FiniteFloat | None
    rss_margin: FiniteFloat | None


class NearMiss(_Encounter, _Margins):
    pass


class WorstMargins(_Margins):
    hard_brakings: Count


class _Approach(TypedDict):
    actor: Id
    clearance: FiniteFloat | None
    ttc: FiniteFloat | None
    closing_speed: FiniteFloat | None
    pet: FiniteFloat | None
    pet_angle: FiniteFloat | None
    met: NotRequired[bool]
    speed: NotRequired[Amount]


class DriveFindings(TypedDict):
    """What findings.json and an episode's row in campaign.json both hold, in this order."""

    near_misses: list[NearMiss]
    margins: WorstMargins | None
    violations: NotRequired[list[Violation]]
    progress: NotRequired[Progress | None]
    comfort: NotRequired[Comfort | None]
    blocked_by: Literal["traffic", "stack"] | None
    styles: dict[str, Count]


class ReferenceOutcome(TypedDict):
    """How the reference driver fares at a point of a sweep."""

    collides: bool
    relative_speed: Amount | None


# `untested`: the other stack did not meet the hazard, or broke down. `unrepeated`: another run went otherwise.
Standing = Literal["regression", "shared", "untested", "unrepeated"]


class Comparison(TypedDict):
    kind: Word
    standing: Standing
    note: str | None


class _OtherCollision(TypedDict):
    t: Amount
    type: Word
    place: str | None
    other: Id


class Against(TypedDict):
    """How the stack of --against fared in the same episode."""

    stack: str
    stack_args: dict[str, Any]
    runs: dict[str, Count]  # of the episode, by the `stack` and by the `other`, to compare them
    status: Status
    error: str | None
    driving_score: Percent | None
    collisions: list[_OtherCollision]
    violations: list[Violation]
    untested: str | None  # why its drive shows nothing
    differs_from: Amount | None  # s, when the two drives first differed
    problems: list[Comparison]  # for each fault, collision, violation and failed condition of the stack, in that order
    approaches: NotRequired[list[_Approach]]


class Findings(DriveFindings):
    """The content of findings.json."""

    format: int
    failures: list[Failure]
    approaches: NotRequired[list[_Approach]]
    passage: NotRequired[list[Number]]
    reference: NotRequired[ReferenceOutcome]
    against: NotRequired[Against]


Document = TypeVar("Document")


@cache
def _adapter(shape: type) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def checked(shape: type[Document], content: object, seconds: float | None = None) -> Document:
    """`content` itself, if it has that shape. `seconds` is the episode's length. Raises `ValueError`."""
    _adapter(cast(type, shape)).validate_python(content, strict=True, context=seconds)
    return cast(Document, content)


def checked_summary(content: object) -> Summary:
    summary = checked(Summary, content)
    ticks, dt, seconds = summary["ticks"], summary["settings"]["dt"], summary["simulated_s"]
    if abs(ticks * dt - seconds) > 1e-6:
        raise ValueError(f"{ticks} ticks of {dt:g} s do not make {seconds:g} s")
    if (summary["route"] is None) == ("measures" in summary):
        raise ValueError("'route' and 'measures' go together")
    return summary


def checked_route(content: object) -> StoredRoute:
    route = checked(StoredRoute, content)
    if len(route["points"]) != len(route["point_lanes"]):
        raise ValueError(f"it has {len(route['points'])} points and {len(route['point_lanes'])} point_lanes")
    return route


def checked_event(content: Any, summary: Summary) -> dict[str, Any]:
    kind = str(content.get("kind")) if isinstance(content, dict) else ""
    event: dict[str, Any] = checked(_EVENTS.get(kind, _Event), content, summary.get("simulated_s"))
    if kind == "collision" and len(event["actors"]) != 2:
        raise ValueError("a collision has two actors")
    if kind == "collision" and summary.get("route") and event["actors"][0] == EGO_ID and "type" not in event:
        raise ValueError("it has no type, which a collision of the stack has")
    return event


def checked_findings(content: object, summary: Summary) -> Findings:
    """Check findings.json, and fill in keys that version 0.1 did not store. `to_fix` then follows from the verdict."""
    findings = checked(Findings, content, summary.get("simulated_s"))
    for failure in findings["failures"]:
        failure.setdefault("to_fix", failure["verdict"] != "unavoidable")
        for part, shape in ((failure, Failure), (failure["evidence"], _EvidenceWithGhost)):
            cast(dict[str, Any], part).update({name: None for name in shape.__annotations__ if name not in part})
    return findings
