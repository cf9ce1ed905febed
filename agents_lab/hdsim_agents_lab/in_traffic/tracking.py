"""`--uncertainty`: a probe that logs how unsure drivers are that a gap is safe, as they give way or pass."""

from dataclasses import dataclass

from hdsim.jit import Record
from hdsim.roads.road_map import RoadMap
from hdsim_agents_lab.in_traffic.radio import RadioHook, passing_question
from hdsim_agents_lab.uncertainty.tracker import ASK, CHART, CREEP, LOOK, UNIT, Trajectory, latest_points
from hdsim_agents_lab.v2v.radio.answers import GO, WAIT
from hdsim_agents_lab.v2v.radio.belief import danger, expectation
from hdsim_agents_lab.v2v.radio.question import SLOT_SECONDS, SLOTS, Question, Report, gap_question
from hdsim_drivers.controller.hazards import STANDING
from hdsim_sim.deliberation import DriverSelection
from hdsim_sim.hooks import EVERYBODY, Point, Probe
from hdsim_sim.simulation import Simulation

NEAR = 15.0  # m from the place where it must give way, at which a driver is first tracked
AT_EASE = Trajectory(0.0)  # the empty trajectory of a driver who has nothing to choose


@dataclass
class _OpenQuestion:
    question: Question
    evidence: dict[int, list[Report]]
    trajectory: Trajectory


class UncertaintyProbe(Probe):
    """Samples every half second, from when a driver nears a place where it must give way until it has entered.

    The controller is deterministic, so only the final commitment adds uncertainty of action.
    """

    def __init__(self, selection: DriverSelection, radio: RadioHook | None) -> None:
        super().__init__()
        self._selection, self._heard = selection, radio.heard if radio else {}
        self._open: dict[int, _OpenQuestion] = {}
        self._idle: set[int] = set()  # drivers with nothing to choose, whose curves lie at zero
        self._last_t = 0.0

    def before(self, simulation: Simulation) -> int:
        period = max(round(SLOT_SECONDS / simulation.settings.dt), 1)
        if simulation.tick % period == 0 and simulation.tick:
            slots, t = sorted(self._selection.chosen(simulation)), round(simulation.tick * simulation.settings.dt, 6)
            controllers, followed = simulation.pool.drivers["controller"], simulation.pool.driver_id[slots].tolist()
            ahead = controllers["path"]["starts"][slots, :3] - controllers["s"][slots, None] < NEAR
            meets = simulation.roads.lanes["conflict_count"][controllers["path"]["lanes"][slots, :3]] > 0
            busy = (ahead & meets).any(axis=1) | controllers["wants_to_pass"][slots]
            highest = 0.0
            for slot, actor, near in zip(slots, followed, busy, strict=True):
                question = _question_of(simulation.road_map, controllers[slot]) if near else None
                highest = max(highest, self._follow(simulation, slot, actor, question, t))
            self.points.append(Point(t, CHART, UNIT, "the least sure driver", "perceived", EVERYBODY, highest))
            self._open = {actor: state for actor, state in self._open.items() if actor in followed}
            self._last_t = t
        return (simulation.tick // period + 1) * period

    def _follow(self, simulation: Simulation, slot: int, actor: int, question: Question | None, t: float) -> float:
        """Add a turn to the driver's trajectory, and return its `Trajectory.gated` uncertainty."""
        heard, state = self._heard.pop(actor, None), self._open.get(actor)
        if state and (question is None or (question.about, question.subject) != _topic(state)):
            going = 1.0 - state.trajectory.danger
            state.trajectory.add(t, GO, {GO: going, WAIT: 1.0 - going})
            del self._open[actor]
        elif question is None:
            if actor not in self._idle:
                self._idle.add(actor)
                self.points += latest_points(AT_EASE, actor, t)
            return 0.0
        elif state is None:
            evidence = {actor: [question.report(simulation, slot)]}
            state = self._open[actor] = _OpenQuestion(question, evidence, Trajectory(danger(question, evidence, t)))
            if actor in self._idle:
                self._idle.remove(actor)
                self.points += latest_points(AT_EASE, actor, self._last_t)
        else:
            report = state.question.report(simulation, slot)
            state.evidence[actor] = [*state.evidence[actor][-SLOTS:], report]
            action = CREEP if abs(simulation.world.actors["speed"][slot]) > STANDING else LOOK
            if heard and (heard[0].about, heard[0].subject) == _topic(state):
                action, report = ASK, heard[2]
                state.evidence[heard[1]] = [report]
            observed = expectation(state.question, state.trajectory.danger, report)
            state.trajectory.add(t, action, {action: 1.0}, observed, danger(state.question, state.evidence, t))
        self.points += latest_points(state.trajectory, actor, t)
        return state.trajectory.gated


def _topic(state: _OpenQuestion) -> tuple[str, int]:
    return state.question.about, state.question.subject


def _question_of(road_map: RoadMap, controller: Record) -> Question | None:
    if controller["wants_to_pass"]:
        return None if controller["passing"] else passing_question(road_map, controller)
    path, front = controller["path"], controller["s"] + 0.5 * controller["vehicle"]["length"]
    for index in range(path["count"] if controller["braking_for"] < 0 else 0):
        if (start := path["starts"][index] - front) > NEAR:
            break
        lane = int(path["lanes"][index])
        question = gap_question(road_map, lane)
        if question and 0.0 < start + road_map.roads.lanes["gate"][lane] < NEAR:
            return question
    return None
