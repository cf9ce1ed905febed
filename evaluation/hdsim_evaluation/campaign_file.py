"""campaign.json: its types, against which it is both written and read, and how an episode becomes a row of it.

A key that a later release adds must be `NotRequired`, since earlier campaigns lack it.
"""

import hashlib
import json
import math
import os
import textwrap
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, FiniteFloat, GetPydanticSchema, TypeAdapter, ValidationError, with_config
from typing_extensions import NotRequired, TypedDict

from hdsim.errors import InputError
from hdsim.io.json_input import describe_invalid, read_own_json
from hdsim.recording import documents
from hdsim.recording.documents import Amount, DriveFindings, Findings, Percent, Summary, Word
from hdsim_evaluation.mechanisms.groups import group_by_type
from hdsim_evaluation.metrics.driving_score import episode_score
from hdsim_evaluation.metrics.statistics import Estimate
from hdsim_sim.results_folder import CAMPAIGN_FILE

FORMAT = 1
MAX_BYTES = 256 * 2**20
CANNOT_RUN = "This combination cannot be run: "  # begins the error of an episode that its scenario refused
STACK_FAULTS = ("stack_error", "stack_timeout")

Mode = Literal["routes", "search", "cases"]
PathLike = str | os.PathLike[str]


class Failure(documents.JudgedCollision):
    id: Word
    evidence: documents.Evidence
    cause: str | None
    cause_detail: documents.Cause | None


class EncounterTraits(TypedDict):
    """What an encounter of a search was."""

    meeting: str
    road_user: str
    style: str | None  # None if the road user is scripted
    junction: str
    light: str | None  # the stack's, when it is due there
    weather: str
    speed: Amount | None  # m/s, the stack's as it came to the road user
    met: bool


class Row(DriveFindings):
    """One episode. Its measures are None if the simulator failed."""

    path: Annotated[str, Field(pattern=r"^[^\x00-\x1f\x7f-\x9f]{1,200}$")]  # of its folder, within the campaign's
    key: str  # equal for the same episode in any campaign
    map: str
    traffic: str
    route: str
    repeat: int
    seed: int
    status: documents.Status
    simulated_s: Amount
    driving_score: Percent | None
    route_completion: Percent | None
    distance_m: Amount | None
    infractions: dict[str, Annotated[int, Field(ge=0, le=100_000)]]
    unscored_collisions: NotRequired[documents.Count]
    failures: list[Failure]
    speeding_s: NotRequired[Amount | None]
    top_speed: NotRequired[Amount | None]
    final_speed: NotRequired[documents.Number | None]
    peak_braking: NotRequired[Amount | None]
    trace_hash: str | None
    error: str | None
    alarm_t: NotRequired[Amount | None]
    against: NotRequired[documents.Against]
    encounter: NotRequired[EncounterTraits]
    # Only in a campaign of scenarios:
    scenario: NotRequired[str]
    case: NotRequired[str]
    case_failure: NotRequired[str | None]  # the id of the failure that it was cut from
    values: NotRequired[dict[str, Any]]
    conditions: NotRequired[list[documents.ConditionResult]]
    encountered: NotRequired[bool | None]
    reference: NotRequired[documents.ReferenceOutcome]


class Parameter(TypedDict):
    """A number from `low` to `high`, or one of the texts `choices`."""

    name: str
    low: NotRequired[FiniteFloat]
    high: NotRequired[FiniteFloat]
    choices: NotRequired[list[str]]


class Boundary(TypedDict):
    """A classifier of pass and fail. `lengths`, and the values of each of the `points`, are by parameter."""

    lengths: list[Annotated[FiniteFloat, Field(gt=0.0)]]
    points: list[list[FiniteFloat | str]]
    weights: list[FiniteFloat]


class Sweep(TypedDict):
    """A scenario whose ranges were swept or searched."""

    scenario: str  # as in its episodes' rows
    method: str  # grid, boundary, random or evolve
    parameters: list[Parameter]  # those that vary
    combinations: NotRequired[int]  # on its grid, valid or not
    checked: NotRequired[int]  # of those, against its constraints
    refused: NotRequired[int]  # of those checked
    boundary: NotRequired[Boundary]
    reference_boundary: NotRequired[Boundary]


@dataclass(frozen=True)
class TrafficSummary:
    """Episodes in which the simulator failed count in `statuses` and nowhere else. None stands for "no data"."""

    traffic: str
    driving_score: Estimate | None
    difference: Estimate | None  # in driving score from the first traffic, on paired seeds
    route_completion: float | None  # %
    collisions: int
    distance_km: float
    infractions_per_km: dict[str, float]  # total events over total distance
    speeding_percent: float | None  # of the simulated time
    statuses: dict[str, int]
    violations: int | None = None  # the stack's own, stalls included
    comfortable_percent: float | None = None  # of the episodes


class GroupPlace(TypedDict):
    map: str
    place: str | None
    count: int


class Group(TypedDict):
    """The failures that have one mechanism."""

    group: Word
    title: str
    to_fix: bool
    count: int
    places: list[GroupPlace]
    worst_harm: Amount | None
    worst: Word  # the id of a failure
    simplest: Word
    in_common: list[str]  # sentences


class Covered(TypedDict):
    """A line of a search's coverage table. It counts encounters."""

    aspect: str  # a key of `EncounterTraits`
    name: str
    tried: documents.Count
    met: documents.Count
    failed: documents.Count  # with a failure to fix
    not_offered: str | None  # why it could not be tried


class GateResult(TypedDict):
    fail_on: str | None
    require: NotRequired[list[str]]
    passed: bool
    reasons: list[str]
    failing: list[str]  # the paths of the episodes that fail the gate
    charges: NotRequired[dict[str, list[str]]]  # by those paths, a sentence for each reason
    campaign_reasons: NotRequired[list[str]]  # the reasons that are about no one episode


@with_config(ConfigDict(extra="allow"))
class Campaign(TypedDict):
    format: int
    mode: Mode
    command: str
    flags: dict[str, Any]
    notes: list[str]
    llm_usage: dict[str, Any] | None
    gate: GateResult | None
    traffics: list[TrafficSummary]
    groups: NotRequired[list[Group]]
    coverage: NotRequired[list[Covered]]
    sweeps: NotRequired[list[Sweep]]
    # A running campaign keeps its rows in a `CompressedList`.
    episodes: Annotated[Collection[Row], GetPydanticSchema(lambda _, schema_of: schema_of(list[Row]))]


_CAMPAIGN = TypeAdapter(Campaign)


def broke_off(row: Row) -> bool:
    """Whether a fault of the stack or of the simulator ended the episode."""
    return row["status"] in (*STACK_FAULTS, "simulator_error")


def collisions(row: Row) -> list[Failure]:
    """An episode's failures, unless the simulator failed: then nothing is held against the stack."""
    return [] if row["status"] == "simulator_error" else row["failures"]


def episode_row(summary: Summary, findings: Findings, key: str = "") -> Row:
    """The row of an episode by itself. A campaign adds where the episode lies, and what it was planned as."""
    score = episode_score(summary)
    measures: Any = {} if score is None else summary["measures"]
    row: Any = {
        "path": ".",
        "key": key,
        "map": summary.get("map", {}).get("name", ""),
        "traffic": summary["settings"]["traffic"],
        "route": (summary.get("route") or {"id": ""})["id"],
        "repeat": 0,
        "seed": summary["seed"],
        "status": summary["status"],
        "simulated_s": summary.get("simulated_s", 0.0),
        "driving_score": score,
        "route_completion": measures.get("route_completion"),
        "distance_m": measures.get("distance_m"),
        "infractions": measures.get("infractions", {}),
        "failures": row_failures(findings, failure_ids(summary, findings["failures"], key)),
        **{name: findings.get(name) for name in DriveFindings.__annotations__},
        "speeding_s": measures.get("speeding_s"),
        **{name: summary.get("review", {}).get(name) for name in ("top_speed", "final_speed", "peak_braking")},
        "trace_hash": summary.get("trace_hash"),
        "error": summary.get("error"),
    }
    if "unscored_collisions" in measures:
        row["unscored_collisions"] = measures["unscored_collisions"]
    if "against" in findings:
        row["against"] = {name: value for name, value in findings["against"].items() if name != "approaches"}
    if "monitor" in summary:
        row["alarm_t"] = summary["monitor"]["alarm_t"]
    return row


def row_failures(findings: Findings, ids: Iterable[str]) -> list[Failure]:
    """An episode's failures for its row: with an id and a worded cause, without the reference driver's track."""
    failures: list[Any] = []
    for name, found in zip(ids, findings["failures"], strict=True):
        cause, evidence = found["cause"], {name: value for name, value in found["evidence"].items() if name != "ghost"}
        changes = {"evidence": evidence, "cause": cause and cause["text"], "cause_detail": cause}
        changes["group"] = found.get("group") or group_by_type(found)
        failures.append({"id": name, **found, **changes})
    return failures


def failure_ids(summary: Summary, failures: Sequence[documents.JudgedCollision], key: str) -> list[str]:
    """The same for the n-th collision of the same episode in any campaign. A case's own keeps the id that it had."""
    ids = [digest([key, number])[:10] for number in range(len(failures))]
    if (own := summary.get("scenario", {}).get("failure")) and (
        number := recurrence([(each["other"], each["t"]) for each in failures], own["other"], own["t"])
    ) is not None:
        ids[number] = own["id"]
    return ids


def recurrence(hits: Sequence[tuple[int, float]], other: int, t: float) -> int | None:
    """Which of the stack's collisions, each an actor and a time, is the one with `other` that was due at `t`."""
    numbers = (number for number, (actor, _) in enumerate(hits) if actor == other)
    return min(numbers, key=lambda number: abs(hits[number][1] - t), default=None)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def campaign_json(campaign: Campaign, **more: str) -> Iterator[str]:
    """The text of campaign.json, an episode at a time. `more` are further keys."""
    head = {key: value for key, value in {**campaign, **more}.items() if key != "episodes"}
    yield json.dumps(head, indent=1, allow_nan=False, default=asdict).removesuffix("\n}") + ',\n "episodes": ['
    _validated(head | {"episodes": []})
    for number, row in enumerate(campaign["episodes"]):
        _validated(head | {"groups": [], "coverage": [], "sweeps": [], "episodes": [row]})
        yield "," * bool(number) + "\n" + textwrap.indent(json.dumps(row, indent=1, allow_nan=False), "  ")
    yield "\n ]\n}\n"


def campaign_folder(given: PathLike) -> Path:
    """The campaign's folder, from either the folder or a file in it."""
    path = Path(given).expanduser()
    return path.parent if path.is_file() else path


def read_campaign(given: PathLike) -> Campaign:
    path = Path(given).expanduser()
    if path.is_dir():
        path /= CAMPAIGN_FILE
        if not path.exists():
            raise InputError(
                f"'{given}' is not a finished campaign: it has no {CAMPAIGN_FILE}. "
                "Name the --out of `hdsim stress`; if that was interrupted, run it again."
            )
    content = read_own_json(path, MAX_BYTES, FORMAT)
    if "episodes" not in content:
        raise InputError(f"'{path}' is not a {CAMPAIGN_FILE}: it has no 'episodes'.")
    try:
        campaign = _validated(content)
    except ValidationError as error:
        raise InputError(describe_invalid(error, f"'{path}'")) from None
    for failure in (failure for row in campaign["episodes"] for failure in row["failures"]):
        failure.setdefault("to_fix", failure["verdict"] != "unavoidable")  # hdsim 0.1 stored neither
        failure["group"] = failure.get("group") or group_by_type(failure)
    return campaign


def _validated(content: object) -> Campaign:
    return _CAMPAIGN.validate_python(content, context=math.inf)  # times are not held to their episode's length
