"""Reading campaign.json: the part of it that gates, JUnit files and comparisons go by."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, FiniteFloat

from hdsim.errors import InputError
from hdsim.io.json_input import read_own_json, validated
from hdsim.recording.documents import Status, Verdict, Word
from hdsim_sim.results_folder import CAMPAIGN_FILE

FORMAT = 1
MAX_BYTES = 256 * 2**20
STACK_FAULTS = ("stack_error", "stack_timeout")


class Failure(BaseModel):
    id: Word
    type: Word
    place: str | None
    verdict: Verdict | None
    t: FiniteFloat
    other: int | None = None
    cause: str | None = None
    to_fix: bool = Field(default_factory=lambda read: read.get("verdict") != "unavoidable")  # as 0.1 stored it
    relative_speed: FiniteFloat | None = None
    delta_v: FiniteFloat | None = None
    harm: FiniteFloat | None = None

    def __str__(self) -> str:
        place = f" at {self.place}" if self.place else ""
        return f"{self.type}{place}, {self.t:.1f} s, {self.verdict or 'not judged'}"


class Violation(BaseModel):
    kind: Word
    t: FiniteFloat
    x: FiniteFloat
    y: FiniteFloat
    place: str | None
    text: str
    size: dict[Word, FiniteFloat] = {}

    def __str__(self) -> str:
        place = f"at {self.place}, " if self.place else ""
        return f"{self.text.removesuffix('.')} ({place}{self.t:.1f} s)."


class Progress(BaseModel):
    distance_m: FiniteFloat
    reference_m: FiniteFloat
    ratio: FiniteFloat


class Condition(BaseModel):
    text: str
    passed: bool


class Row(BaseModel):
    """One episode."""

    key: str
    path: str = Field(pattern=r"^[^\x00-\x1f\x7f-\x9f]{1,200}$")
    map: str
    traffic: str | None
    route: str | int
    seed: int
    status: Status
    simulated_s: FiniteFloat
    driving_score: Annotated[float, Field(ge=0, le=100.001)] | None
    failures: list[Failure]
    violations: list[Violation] | None = None  # 0.1 did not list them
    infractions: dict[str, Annotated[int, Field(ge=0, le=100_000)]] = {}
    route_completion: FiniteFloat | None = None
    progress: Progress | None = None
    blocked_by: Literal["traffic", "stack"] | None = None
    error: str | None = None
    case: str | None = None
    case_failure: str | None = None
    encountered: bool | None = None
    conditions: list[Condition] = []  # of its scenario

    @property
    def broke_off(self) -> bool:
        """A fault of the stack or of the simulator ended it."""
        return self.status in (*STACK_FAULTS, "simulator_error")

    @property
    def collisions(self) -> list[Failure]:
        """Nothing in an episode in which the simulator failed is charged to the stack."""
        return [] if self.status == "simulator_error" else self.failures


class Campaign(BaseModel):
    mode: Literal["routes", "search", "cases"]
    flags: dict[str, Any]
    episodes: list[Row]

    @property
    def lists_violations(self) -> bool:
        return all(row.violations is not None for row in self.episodes)


def campaign_folder(given: str | os.PathLike[str]) -> Path:
    """People name either the folder or the file in it."""
    path = Path(given).expanduser()
    return path.parent if path.is_file() else path


def read_campaign(given: str | os.PathLike[str]) -> Campaign:
    path = Path(given).expanduser()
    if path.is_dir():
        path /= CAMPAIGN_FILE
        if not path.exists():
            raise InputError(
                f"'{given}' is not a finished campaign: it has no {CAMPAIGN_FILE}. "
                "Name the --out of `hdsim stress`; if that was interrupted, run it again."
            )
    document = read_own_json(path, MAX_BYTES, FORMAT)
    if "episodes" not in document:
        raise InputError(f"'{path}' is not a {CAMPAIGN_FILE}: it has no 'episodes'.")
    return validated(Campaign, document, f"'{path}'")
