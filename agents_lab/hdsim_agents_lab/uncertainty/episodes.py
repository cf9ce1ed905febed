"""One seed of `hdsim lab uncertainty`: episodes for scoring estimators, and the same rounds under each policy."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from hdsim_agents_lab.tables import Tables
from hdsim_agents_lab.uncertainty.agent import Policy, Reputations, always, attempt, never, roaming, when_unsure
from hdsim_agents_lab.uncertainty.tracker import Trajectory, Turn
from hdsim_agents_lab.v2v.fleet_setup import Advance, FleetSetup
from hdsim_agents_lab.v2v.task.fleet import SETTINGS, draw_fleet, draw_situation
from hdsim_agents_lab.v2v.task.rounds import TURN_SECONDS, Round

ROAMING, WHEN_UNSURE = "roaming", "when_unsure"
POLICIES: dict[str, Policy] = {
    WHEN_UNSURE: when_unsure,
    "never": never,
    "always": always,
    "always_twice": partial(always, times=2),
    "always_thrice": partial(always, times=3),
}
RISKS = (0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.7, 0.9, 0.97, 1.0)  # up to which it goes
KEYS = ("seed", "policy", "setting", "round")


def round_of(setup: FleetSetup, seed: int, setting: str, number: int) -> Round:
    fleet = draw_fleet(seed, setup.options.agents, SETTINGS[setting])
    return Round(draw_situation(setup.sites, fleet, seed, number, clear_cut=False))


def play_seed(setup: FleetSetup, count: int, seed: int, advance: Advance) -> Tables:
    episodes, turns, trade_off = list[dict[str, Any]](), list[dict[str, Any]](), list[dict[str, Any]]()
    policies = {ROAMING: roaming, **POLICIES}
    for first, setting in zip((0, count), SETTINGS, strict=True):
        reputations, sums = {name: Reputations() for name in policies}, np.zeros((len(POLICIES), len(RISKS), 2))
        for number in range(first, first + count):
            played = round_of(setup, seed, setting, number)
            for index, (name, policy) in enumerate(policies.items(), -1):
                done = attempt(
                    played, setup.answerer, policy, reputations[name], np.random.default_rng([seed, 4, number])
                )
                outcome, gathering = played.outcome(done.path, done.answer.goes), len(done.path) * TURN_SECONDS
                if outcome.met_traffic:
                    reputations[name].note_traffic(played.question, done)
                key = {"policy": name, "setting": setting, "round": number}
                turns += [key | turn._asdict() for turn in done.trajectory.turns]
                episodes.append(
                    key
                    | {
                        "task": played.situation.site.place.task,
                        "agent": played.actor,
                        "asked": list(done.evidence)[1:],
                        "first_danger": done.trajectory.first_danger,
                        "confidence": done.trajectory.confidence,
                        "went": done.answer.goes,
                        "failed": done.answer.goes == played.is_unsafe(done.path),
                        "collided": outcome.collided,
                        "delay_s": gathering + played.waiting * (not done.answer.goes),
                    }
                )
                for place, risk in enumerate(RISKS if name != ROAMING else ()):
                    goes = done.answer.danger <= risk
                    sums[index, place] += (
                        played.outcome(done.path, goes).collided,
                        gathering + played.waiting * (not goes),
                    )
            advance()
        for name, rows in zip(POLICIES, (sums / count).tolist(), strict=True):
            trade_off += [
                {"policy": name, "setting": setting, "risk": risk, "collisions": 100.0 * collisions, "delay_s": delay}
                for risk, (collisions, delay) in zip(RISKS, rows, strict=True)
            ]
    tables = {"episodes": episodes, "turns": turns, "trade_off": trade_off}
    return {name: pa.Table.from_pylist(rows) for name, rows in tables.items()}


def with_trajectories(episodes: pa.Table, turns: pa.Table) -> Iterator[tuple[Mapping[str, Any], Trajectory]]:
    """Each row of `episodes`, and what its agent knew."""
    by_key: dict[tuple[Any, ...], list[Turn]] = {}
    for row in turns.to_pylist():
        by_key.setdefault(tuple(row[key] for key in KEYS), []).append(Turn(*(row[name] for name in Turn._fields)))
    for row in episodes.to_pylist():
        yield row, Trajectory(row["first_danger"], by_key[tuple(row[key] for key in KEYS)], row["confidence"])
