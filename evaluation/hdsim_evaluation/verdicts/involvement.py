"""How one road user came to hit another, from the record alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.jit import Record, Table
from hdsim.metrics.crash_types import BACKING, LOOK_BACK, meeting_type, sideways_travel
from hdsim.roads.tables import LIGHT, STOP_SIGN
from hdsim_evaluation.verdicts.conduct import OVER_THE_LINE, Conduct, Line
from hdsim_evaluation.verdicts.crash import conduct_of
from hdsim_evaluation.verdicts.experiments import Experiments
from hdsim_evaluation.verdicts.paths import places

AT_A_JUNCTION = ("crossing_paths", "turn_across_path")
IN_LINE = ("struck_from_behind", "lead_stopped", "lead_slower", "lead_braking")
STACK_HAD_TO_WAIT = ("give way", "red light", "stop sign")  # rules
PAST_THE_JUNCTION = 25.0  # m, within which a crash may still come of running its line


@dataclass(frozen=True, eq=False)
class Involvement:
    """One road user up to its first collision or, if it had none, up to the stack's."""

    did: Conduct
    victim: int  # whom it hit, else the stack
    theirs: Conduct | None  # the victim's, if that was there
    hit: bool
    rule: str | None  # that the victim broke

    def _lately(self, conduct: Conduct) -> Table:
        return conduct.rows[-round(LOOK_BACK / conduct.dt) :]

    @cached_property
    def type(self) -> str | None:
        """Of its collision, as the victim met it."""
        if not (self.hit and self.theirs and self.theirs.drives and self.did.drives):
            return None
        return meeting_type(self.did.roads, self._lately(self.theirs), self._lately(self.did))

    @cached_property
    def bearing(self) -> complex:
        """Metres ahead and to the left, of the victim at the end."""
        if self.theirs is None:
            return 0j
        apart = places(self.theirs.rows)[-1] - places(self.did.rows)[-1]
        return complex(apart * np.exp(-1j * self.did.rows["heading"][-1]))

    @cached_property
    def _meeting(self) -> tuple[int, Record] | None:
        return self.did.meeting_with(self.theirs) if self.theirs else None

    def guards(self, line: Line) -> bool:
        """Whether stopping at this line is what would have kept it from the victim."""
        lanes = self.did.roads.lanes
        junction = int(lanes["junction"][line.lane])
        near = -line.to_go[-1] < (lanes["length"][line.lane] if junction >= 0 else 0.0) + PAST_THE_JUNCTION
        if self.type is None or self.theirs is None:
            return not self.hit or bool(near)
        if (own := self.theirs.line_at(junction)) and own.to_go[-1] > -OVER_THE_LINE:
            return False  # the victim had not left its own line
        if self.type in AT_A_JUNCTION and near:
            return True
        return self.type != "oncoming" and self._meeting is not None and lanes["junction"][self._meeting[0]] == junction

    @cached_property
    def line(self) -> Line | None:
        """The last that it crossed, if that bears on the crash."""
        crossed = [line for line in self.did.lines if line.crossed is not None and self.guards(line)]
        return next((line for line in reversed(crossed) if line.ran), crossed[-1] if crossed else None)

    @property
    def sign(self) -> str:
        """What governed its way."""
        line = self.line or next(iter(self.did.lines[::-1]), None)
        return {LIGHT: "light", STOP_SIGN: "sign"}.get(line.control, "give-way sign") if line else "light or sign"

    @property
    def had_to_yield(self) -> bool:
        if self._meeting is None or self.rule in STACK_HAD_TO_WAIT or self.type == "oncoming":
            return False
        return bool(self._meeting[1]["together"] and not self._meeting[1]["has_priority"])

    @property
    def offset(self) -> float:
        """Metres to the left of its lane's centre. Towards oncoming traffic, an earlier lane change does not count."""
        departure = self.did.departure
        return departure.offset if departure and self.type != "oncoming" else float(self.did.rows["d"][-1])

    @property
    def changed_lane(self) -> bool:
        """Into the victim's path, and on purpose: it was signalling to that side."""
        rows, departure = self._lately(self.did), self.did.departure
        if self.type == "oncoming" and departure and departure.offset * self.offset < 0.0:
            return False
        if self.type == "cut_in":
            side = np.sign(departure.offset if departure else sideways_travel(rows)[-1])
            about_to_turn = self.did.roads.lanes["junction"][rows["lane"]].min() >= 0
            return bool(side and (rows["indicator"] == side).any() and not about_to_turn)
        if departure is None or self.did.rows["indicator"][departure.crossed] != np.sign(departure.offset):
            return False
        return bool(self.did.roads.lanes["junction"][self.did.rows["lane"][departure.began]] < 0)

    @property
    def reversed_into(self) -> bool:
        return bool(self.hit and self.did.rows["speed"][-1] < -BACKING and self.bearing.real < 0.0)


def involvement_of(experiments: Experiments, actor: int) -> Involvement | None:
    """None for one that was a wreck all along."""
    rows, episode = experiments.record.rows, experiments.episode
    if rows["wrecked"][rows["id"] == actor].all():
        return None
    hits = [hit for hit in experiments.record.collisions if actor in (hit["actor"], hit["detail"])]
    victim = int(hits[0]["actor"] + hits[0]["detail"]) - actor if hits else EGO_ID
    did = conduct_of(episode, rows[~rows["wrecked"]], actor)
    until_then = rows[rows["tick"] <= did.rows["tick"][-1]]
    theirs = conduct_of(episode, until_then, victim) if victim in until_then["id"] else None
    return Involvement(did, victim, theirs, bool(hits), experiments.rule if victim == EGO_ID else None)
