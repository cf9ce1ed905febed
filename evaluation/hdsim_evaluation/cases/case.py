"""A failure cut out of its episode."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from hdsim.routes.route import Route
from hdsim_scenarios.settings import EpisodeSettings
from hdsim_scenarios.staging import Staging
from hdsim_scenarios.timeline import intervention_to_json


class Hazard(BaseModel):
    """What the case is about, and where the stack has to be for it. Places are points of the case's route."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    failure: str  # the id of the failure that it was cut from
    type: str
    verdict: str
    story: str = ""
    actor: int
    cue: float = Field(ge=0.0)  # s; until then the stack has nothing to react to
    cue_place: float = Field(ge=0.0)  # where the stack was then,
    cue_speed: float = Field(ge=0.0)  # and how fast
    impact_place: float = Field(ge=0.0)
    # What is kept for a stack of another pace: its time to the place of impact, its place at the cue, or nothing.
    keeps: Literal["arrival", "place", "nothing"]


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    settings: EpisodeSettings  # with no stack
    route: Route  # it begins before the stack's start, to leave room for a faster one
    start: int  # the point of the route at which the stack starts
    staging: Staging
    hazard: Hazard

    @cached_property
    def digest(self) -> str:
        timeline = [intervention_to_json(done) for done in self.staging.timeline]
        content = [self.hazard.failure, self.start, self.settings.seed, timeline]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def place_along(route: Route, passed: int, x: float, y: float) -> float:
    """The number of the last point passed, and the share of the way to the next."""
    passed = min(passed, len(route.points) - 2)
    here, step = route.points[passed, :2], np.diff(route.points[passed : passed + 2, :2], axis=0)[0]
    return passed + float(np.clip(((x, y) - here) @ step / max(step @ step, 1e-9), 0.0, 1.0))
