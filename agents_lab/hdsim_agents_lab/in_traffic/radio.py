"""`--peers`: background drivers ask a nearby driver by radio (V2V) before they take a gap. It works on any backend."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from hdsim.engine.state import ACTIVE
from hdsim.jit import Record
from hdsim.roads.road_map import RoadMap
from hdsim_agents_lab.peers.selector import Feedback, Offer, Selector, SelectorFactory, checked_pick, distances
from hdsim_agents_lab.v2v.radio.answers import describe
from hdsim_agents_lab.v2v.radio.belief import danger
from hdsim_agents_lab.v2v.radio.question import SLOT_SECONDS, Question, Report, gap_question, overtake_question
from hdsim_agents_lab.v2v.task.survey import CLEAR_VIEW
from hdsim_drivers.controller.choices import GAP, OVERTAKE
from hdsim_drivers.deliberation.situation import OPTIONS
from hdsim_sim.deliberation import RADIO_RANGE, posted_choices
from hdsim_sim.hooks import NEVER, Hook
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import Choose

RISK = 0.35  # a driver goes if the chance that a vehicle is coming is at most this
MOST_PEERS = 4  # drivers that one may choose among: those nearest to the conflict point
EXPECTED_ROUNDS = 20  # how many times a driver expects to ask in an episode
AT_THE_SPOT = 1.0  # s from the conflict point, within which a vehicle counts as having come


@dataclass
class _Pending:
    """A choice of which the driver has yet to find out whether it was right."""

    question: Question
    until: float
    offer: Offer
    peer: int
    went: tuple[bool, bool]  # whether it would go, before and after asking
    met_traffic: bool = False


def passing_question(road_map: RoadMap, controller: Record) -> Question | None:
    lane = int(controller["path"]["lanes"][0])
    row = road_map.roads.lanes[lane]
    return overtake_question(road_map, lane, int(np.clip(controller["s"] / row["step"], 0, row["point_count"] - 1)))


class RadioHook(Hook):
    """Has drivers ask a peer, that is, another driver. The reply changes a choice only if the peer sees a vehicle that
    the driver does not, or all of a road that is hidden from it. A `DriverSelection` flags the drivers."""

    def __init__(self, factory: SelectorFactory) -> None:
        self.heard: dict[int, tuple[Question, int, Report]] = {}  # by driver: its last question, peer and report
        self._factory, self._selectors = factory, dict[int, Selector]()
        self._made, self._pending = Counter[int](), dict[int, _Pending]()

    def before(self, simulation: Simulation) -> int:
        period = max(round(SLOT_SECONDS / simulation.settings.dt), 1)
        if simulation.tick % period == 0:  # only then, not whenever another hook pauses the loop
            self._give_feedback(simulation)
        for slot, kind in posted_choices(simulation):
            controller = simulation.pool.drivers[slot]["controller"]
            choice = controller["choices"][kind]
            if kind == GAP and (choice["usual"] or choice["other"] < 0):  # otherwise it sees what it waits for
                self._ask(simulation, slot, choice, gap_question(simulation.road_map, int(choice["subject"])))
            elif kind == OVERTAKE and choice["usual"]:
                self._ask(simulation, slot, choice, passing_question(simulation.road_map, controller))
        return (simulation.tick // period + 1) * period if self._pending else NEVER

    def _ask(self, simulation: Simulation, slot: int, choice: Record, question: Question | None) -> None:
        if question is None or not (reports := _reports_in_range(simulation, slot, question)):
            return
        actor, own = int(simulation.pool.driver_id[slot]), question.report(simulation, slot)

        def says(source: int, report: Report) -> str:
            return describe(question, report, danger(question, {source: [report]}, own.t) <= RISK)

        words = {peer: says(peer, report) for peer, report in reports.items()}
        offer = Offer(self._made[actor], EXPECTED_ROUNDS, tuple(words), *distances(says(actor, own), words))
        if actor not in self._selectors:
            self._selectors[actor] = self._factory(actor, np.random.default_rng([simulation.settings.seed, 2, actor]))
        if (peer := checked_pick(self._selectors[actor], offer)) is None:
            return
        report, usual = reports[peer], bool(choice["usual"])
        chance = danger(question, {actor: [own], peer: [report]}, own.t)
        warned = question.is_due(report) and math.isinf(own.due) and chance > RISK
        waved_on = question.hidden_share(report) <= 1.0 - CLEAR_VIEW and chance <= RISK and bool(choice["blind"])
        proceed = False if warned else True if waved_on else None
        options = OPTIONS[question.about]
        details = {
            "options": list(options),
            "chosen": None if proceed is None else options[not proceed],
            "usual": options[not usual],
            "notes": {"asked": peer, "of": list(words), "heard": words[peer], "danger": round(chance, 3)},
        }
        subject, other = int(choice["subject"]), int(choice["other"])
        simulation.apply(Choose(simulation.tick, actor, question.about, subject, other, proceed, details))
        self.heard[actor] = question, peer, report
        self._made[actor] += 1
        went = usual, usual if proceed is None else proceed
        self._pending.setdefault(actor, _Pending(question, own.t + question.window, offer, peer, went))

    def _give_feedback(self, simulation: Simulation) -> None:
        """Tell each selector whether its driver was right, by what the driver then sees at the spot or runs into."""
        for actor, pending in list(self._pending.items()):
            if (slot := simulation.backend.slot_of(actor)) is None:
                del self._pending[actor]
                continue
            report = pending.question.report(simulation, slot)
            crashed = simulation.world.actors["status"][slot] != ACTIVE
            pending.met_traffic |= bool(crashed or report.due < AT_THE_SPOT)
            if crashed or report.t >= pending.until:
                feedback = Feedback(*(went != pending.met_traffic for went in pending.went))
                self._selectors[actor].learn(pending.offer, pending.peer, feedback)
                del self._pending[actor]


def _reports_in_range(simulation: Simulation, slot: int, question: Question) -> dict[int, Report]:
    """The nearest drivers' reports, by id. One who is itself heading for the spot says so. The stack has no radio."""
    actors, (x, y) = simulation.world.actors, question.spots.mean(axis=0)
    apart = np.hypot(actors["x"] - x, actors["y"] - y)
    able = (actors["status"] == ACTIVE) & (simulation.pool.driver_id == actors["id"]) & (apart < RADIO_RANGE)
    able[slot] = False
    nearest = sorted(np.flatnonzero(able).tolist(), key=lambda each: apart[each])[:MOST_PEERS]
    return {int(actors["id"][each]): question.report(simulation, each, own=True) for each in nearest}
