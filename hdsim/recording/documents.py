"""What readers may rely on in an episode's JSON files. Other keys are passed over.

A key that a later release adds needs a default here, since earlier episodes lack it.
"""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, FiniteFloat, ValidationInfo, model_validator

from hdsim.engine.kinds import KIND_NAMES

LARGEST = 1e13  # of any quantity; a map's coordinates stay below a tenth of it

Status = Literal[
    "completed", "collided", "blocked", "deviated", "timeout", "stack_error", "stack_timeout", "simulator_error"
]
Verdict = Literal["at_fault", "avoidable", "unavoidable"]
Infraction = Literal["collisions_pedestrian", "collisions_vehicle", "collisions_layout", "red_light", "stop_infraction"]


def _in_the_episode(t: float, info: ValidationInfo) -> float:
    """The context of the validation is the episode's length."""
    if t > (info.context or 0.0) + 1e-3:
        raise ValueError(f"the episode lasts only {info.context:g} s")
    return t


Number = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]
Amount = Annotated[float, Field(ge=0.0, le=LARGEST)]
Time = Annotated[Amount, AfterValidator(_in_the_episode)]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Id = Annotated[int, Field(ge=0, lt=2**31)]
Word = Annotated[str, Field(pattern=r"^\w{1,60}$")]  # it may become part of a file's name

_ABSENT: Any = None  # as a default: the key is left out where it does not apply, and is never null


class _Shape(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, defer_build=True)


class _Sensors(_Shape):
    ground_truth: bool


class _Settings(_Shape):
    """Those that are looked at without simulating."""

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
    dt: float = Field(ge=0.001, le=1.0)
    record: bool


class _Map(_Shape):
    name: str
    digest: str
    file: Annotated[str, Field(pattern=r"^[^\x00]*\.xodr\.gz$")] | None
    notes: list[str]


class _Route(_Shape):
    id: str
    length: Amount


class _Measures(_Shape):
    route_completion: float = Field(ge=0.0, le=100.001)
    outside_lanes_percent: Amount
    distance_m: Amount
    speeding_s: Amount
    min_speed_percents: list[Number]
    infractions: dict[Infraction, Annotated[int, Field(ge=0, le=100_000)]]


class _Violation(_Shape):
    kind: Word
    t: Amount
    x: Number
    y: Number
    place: str | None
    text: str
    size: dict[Word, Amount] = {}


class _Progress(_Shape):
    distance_m: Amount
    reference_m: Amount
    ratio: Amount


class _Comfort(_Shape):
    comfortable: bool
    exceeded: list[Word]
    acceleration: Amount
    deceleration: Amount
    lateral_acceleration: Amount
    longitudinal_jerk: Amount
    jerk: Amount
    yaw_rate: Amount
    yaw_acceleration: Amount


class _Reviewed(_Shape):
    violations: list[_Violation] = []
    progress: _Progress | None = None
    comfort: _Comfort | None = None
    blocked_by: Literal["traffic", "stack"] | None


class _Review(_Reviewed):
    violations: list[_Violation]
    progress: _Progress | None
    comfort: _Comfort | None
    top_speed: Amount
    final_speed: Number
    peak_braking: Amount
    scenario_completion: Annotated[float, Field(ge=0.0, le=100.001)] = _ABSENT


class _Condition(_Shape):
    text: str
    passed: bool


class _Scenario(_Shape):
    name: str
    values: dict[str, Any] = {}
    conditions: list[_Condition] = []
    encountered: bool | None = None


class _ModelUse(_Shape):
    calls: Count
    prompt_tokens: Count
    completion_tokens: Count
    cached: Count
    rejected: Count
    fallback: str | None


class _Monitor(_Shape):
    alarm_t: Amount | None
    impact_t: Amount | None


class _Carla(_Shape):
    unmatched_lights: Count
    unseen_actors: Count


class _Versions(_Shape):
    hdsim: Annotated[str, Field(pattern=r"^[\w.+!-]{1,60}$")]


class Stub(_Shape):
    """The episode.json of an episode whose worker process failed."""

    status: Literal["simulator_error"]
    error: str
    seed: Count
    settings: _Settings


STUB_KEYS = {"format", *Stub.model_fields}


class Summary(_Shape):
    """episode.json"""

    status: Status
    error: str | None
    seed: Count
    settings: _Settings
    versions: _Versions
    trace_hash: str
    ticks: Id
    simulated_s: Amount
    wall_s: Amount
    vehicle_steps: Count
    mean_speed: Amount
    map: _Map
    route: _Route | None
    programs: dict[str, Any]
    llm: _ModelUse | None = None
    style_notes: list[str] = []
    measures: _Measures = _ABSENT
    review: _Review = _ABSENT
    scenario: _Scenario = _ABSENT
    monitor: _Monitor = _ABSENT
    carla: _Carla = _ABSENT

    @model_validator(mode="after")
    def _check(self) -> "Summary":
        if abs(self.ticks * self.settings.dt - self.simulated_s) > 1e-6:
            raise ValueError(f"{self.ticks} ticks of {self.settings.dt:g} s do not make {self.simulated_s:g} s")
        if (self.route is None) != (self.measures is None):
            raise ValueError("'route' and 'measures' go together")
        return self


class StoredRoute(_Shape):
    """route.json"""

    format: int
    id: str
    lanes: list[Id] = Field(min_length=1)
    start_s: Number
    end_s: Number
    points: list[Annotated[list[Number], Field(min_length=3, max_length=3)]] = Field(min_length=2)
    point_lanes: list[Id]
    length: Amount
    scenario_count: Count
    source: str

    @model_validator(mode="after")
    def _check(self) -> "StoredRoute":
        if len(self.points) != len(self.point_lanes):
            raise ValueError(f"it has {len(self.points)} points and {len(self.point_lanes)} point_lanes")
        return self


class Timeline(_Shape):
    """timeline.json. Each intervention is checked as it is made."""

    interventions: list[dict[str, Any]]


class Event(_Shape):
    """A line of events.jsonl."""

    t: Time
    kind: Word
    actors: list[Id] = Field(min_length=1)


class _Placed(Event):
    x: Number
    y: Number
    place: str | None


class _Collision(_Placed):
    actors: list[Id] = Field(min_length=2, max_length=2)
    closing_speed: Number
    styles: list[str] = Field(min_length=2, max_length=2)
    type: Word = "other"


class _Lapse(Event):
    duration: Number


class _Alarm(Event):
    hand_over: bool


EVENTS: dict[str, type[Event]] = {
    "collision": _Collision,
    "red_light": _Placed,
    "stop_infraction": _Placed,
    "lapse": _Lapse,
    "alarm": _Alarm,
}


class _Drive(_Shape):
    t: list[Number]
    x: list[Number]
    y: list[Number]
    heading: list[Number]

    @model_validator(mode="after")
    def _check(self) -> "_Drive":
        if len({len(each) for _, each in self if isinstance(each, list)}) > 1:
            raise ValueError("its lists should have one length")
        return self


class _Ghost(_Drive):
    avoids: bool
    speed: list[Number]
    other: _Drive | None = None


class _Evidence(_Shape):
    text: str
    rule: str | None
    hazard_t: Time | None
    last_takeover_t: Time | None
    ghost: _Ghost | None
    decided_by: Literal["rule", "approach", "escape", "mitigation"] | None = None
    manoeuvre: str | None = None
    least_gap: Amount | None = None
    reference_speed: Amount | None = None


class _Edit(_Shape):
    actor: Id


class _Cause(_Shape):
    text: str
    kind: str
    edits: list[_Edit]


class _Meeting(_Shape):
    t: Time
    x: Number
    y: Number
    place: str | None
    other: Id
    other_kind: Literal[KIND_NAMES]  # type: ignore[valid-type]
    other_style: str


class _Failure(_Meeting):
    closing_speed: Number
    type: Word
    verdict: Verdict
    evidence: _Evidence
    cause: _Cause | None
    to_fix: bool = _ABSENT
    speed: Amount | None = None
    other_speed: Amount | None = None
    relative_speed: Amount | None = None
    delta_v: Amount | None = None
    harm: Annotated[float, Field(ge=0.0, le=1.0)] | None = None


def complete_failure(failure: dict[str, Any]) -> None:
    """Add the keys that a failure stored by 0.1 lacks. Its verdict stands, and says whether it is to fix."""
    failure.setdefault("to_fix", failure["verdict"] != "unavoidable")
    for part, shape in ((failure, _Failure), (failure["evidence"], _Evidence)):
        part.update(dict.fromkeys(name for name in shape.model_fields if name not in part))


class _Margins(_Shape):
    ttc: FiniteFloat | None
    pet: FiniteFloat | None
    clearance: FiniteFloat | None
    braking: FiniteFloat | None
    rss_margin: FiniteFloat | None


class _NearMiss(_Meeting, _Margins):
    pass


class _WorstMargins(_Margins):
    hard_brakings: Count


class _Approach(_Shape):
    actor: Id
    clearance: FiniteFloat | None
    ttc: FiniteFloat | None
    closing_speed: FiniteFloat | None
    pet: FiniteFloat | None
    pet_angle: FiniteFloat | None


class Findings(_Reviewed):
    """findings.json"""

    failures: list[_Failure]
    near_misses: list[_NearMiss]
    margins: _WorstMargins | None
    styles: dict[str, Count]
    approaches: list[_Approach] = []
