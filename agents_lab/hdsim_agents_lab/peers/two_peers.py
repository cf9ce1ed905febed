"""The paper's test of polarisation: one agent, and two peers of whom one is a little better."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from hdsim_agents_lab.figures import Plot, histograms
from hdsim_agents_lab.lab_folder import Metric
from hdsim_agents_lab.peers.measures import LOCKED, METRICS, by_seed
from hdsim_agents_lab.peers.play import Factory, Team, establish
from hdsim_agents_lab.tables import Tables, column, distinct, where
from hdsim_agents_lab.v2v.fleet_setup import Advance, FleetSetup
from hdsim_agents_lab.v2v.task.fleet import Member, draw_situation
from hdsim_agents_lab.v2v.task.rounds import Round

ROUNDS = 50
SEVERITIES = (0.8, 1.5)  # of the two, who are both drunk

TWO_PEER_METRICS = {
    "locked": Metric("Runs locked onto one peer", "90% of the picks or more"),
    "locked_on_worse": Metric("Runs locked onto the worse"),
    "better": Metric("Picks of the better peer", of_many=True),
    **{name: METRICS[name] for name in ("regret", "collisions")},
}


def play_two_peers(
    setup: FleetSetup, factories: Mapping[str, Factory | None], rounds: int, seed: int, advance: Advance
) -> Tables:
    better, worse = np.random.default_rng([seed, 3]).permutation([2, 3]).tolist()
    peers = [
        Member(actor, "drunk", severity, None) for actor, severity in zip((better, worse), SEVERITIES, strict=True)
    ]
    fleet, facts = [Member(1, "normal", 1.0, None), *sorted(peers)], []
    for number in range(rounds):  # every third is the first member's turn
        facts.append(establish(Round(draw_situation(setup.sites, fleet, seed, 3 * number)), number, setup.answerer))
        advance()
    teams = (Team(name, factory, seed, rounds) for name, factory in factories.items() if name != "alone")
    rows = [
        row | {"picked_better": row["peer"] == better} for team in teams for row in team.play(facts, setup.answerer)
    ]
    rates = (float(np.mean([each.answers[peer].goes != each.unsafe for each in facts])) for peer in (better, worse))
    return {
        "decisions": pa.Table.from_pylist(rows),
        "peers": pa.table({"peer": ["better", "worse"], "right": list(rates)}),
    }


def two_peer_runs(decisions: pa.Table) -> list[dict[str, Any]]:
    runs = []
    for method, metrics in by_seed(decisions).items():
        for index, seed in enumerate(sorted(distinct(decisions, "seed"))):
            better = float(column(where(decisions, method=method, seed=seed), "picked_better").mean())
            shares = {
                "locked": float(max(better, 1 - better) >= LOCKED),
                "locked_on_worse": float(1 - better >= LOCKED),
            }
            others = {name: metrics[name][index] for name in ("regret", "collisions")}
            runs.append({"method": method, "seed": seed, **shares, "better": better, **others})
    return runs


def two_peer_plot(runs: list[dict[str, Any]], rounds: int) -> Plot:
    names = list(dict.fromkeys(run["method"] for run in runs))
    shown = [name for name in names if name not in ("fixed", "oracle")]
    picks = {name: [round(run["better"] * rounds) for run in runs if run["method"] == name] for name in shown}
    figure = histograms(picks, names, rounds, f"Picks of the better peer, of {rounds}", "Runs")
    return Plot("picks", "Picks of the better peer", "Runs that pile up at both ends have locked on early.", figure)
