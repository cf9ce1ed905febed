"""`hdsim lab explore`: compares bandit algorithms for choosing which other driver to ask by radio at a blind spot."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from hdsim_agents_lab.common.figures import Plot, histograms
from hdsim_agents_lab.common.options import named, read_options
from hdsim_agents_lab.common.results import LabResult, Metric, Study, save_study
from hdsim_agents_lab.peers.bandits import IN_CONTEXT, ORACLE, SELECTORS, InContext
from hdsim_agents_lab.peers.experiment import AFRESH, MAIN, Schedule, Team, simulate_round
from hdsim_agents_lab.peers.report import LOCKED, METRICS, by_seed, details_of, plots_of, runs_of
from hdsim_agents_lab.peers.selector import Selector, SelectorFactory
from hdsim_agents_lab.v2v.fleet_setup import Advance, FleetOptions, FleetSetup
from hdsim_agents_lab.v2v.tables import Tables, column, distinct, where
from hdsim_agents_lab.v2v.task.campaigns import RecordedRound, recorded, write_campaigns
from hdsim_agents_lab.v2v.task.fleet import Member, draw_round
from hdsim_agents_lab.v2v.task.rounds import Round
from hdsim_evaluation.resuming import Journal, claim_folder

TWO_PEER_ROUNDS = 50
SEVERITIES = (0.8, 1.5)  # of the two peers, who are both drunk
TWO_PEER_METRICS = {
    "locked": Metric("Runs locked onto one peer", "90% of the picks or more"),
    "locked_on_worse": Metric("Runs locked onto the worse"),
    "better": Metric("Picks of the better peer", of_many=True),
    **{name: METRICS[name] for name in ("regret", "collisions")},
}

# (seeds, seeds that get the further experiments, rounds for each agent), by whether --quick is given.
SIZES = {False: (20, 20, 120), True: (4, 1, 120)}
SIZES_WITH_A_MODEL = {False: (3, 0, 20), True: (1, 0, 2)}
REPLAYED = ("mace", "random")

Factories = dict[str, SelectorFactory | None]  # by the selector's name; None for the oracle


class ExploreOptions(FleetOptions):
    further_seeds: int | None = Field(default=None, ge=0)
    other_map: str = "grid"
    rule_answers: bool = False
    two_peers: bool = False
    temperature: float = Field(default=0.0, ge=0.0, le=2.0)


def explore(
    *,
    config: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    **flags: Any,
) -> LabResult:
    """Run `hdsim lab explore`, with its flags as keywords (`_` for `-`). A stopped study resumes in its `out`."""
    options = read_options(ExploreOptions, config, flags)
    setup = FleetSetup(options, Selector, overwrite, by_rule=options.rule_answers or options.two_peers)
    own = named(setup.classes, Selector, [*SELECTORS, IN_CONTEXT, ORACLE, AFRESH])
    factories: Factories = {**SELECTORS, **own}
    if model := setup.model:
        factories[IN_CONTEXT] = partial(InContext, model=model, prompts=setup.prompts, temperature=options.temperature)
    factories[ORACLE] = None
    with claim_folder(out, "explore", overwrite) as folder:
        if options.two_peers:
            study = _two_peers(setup, factories, folder)
        else:
            study = _fleets(setup, options, factories, folder, [*REPLAYED, *own])
        result = save_study(folder, study)
        Journal(folder).discard()
        return result


def _fleets(
    setup: FleetSetup, options: ExploreOptions, factories: Factories, folder: Path, replayed: list[str]
) -> Study:
    count, further, rounds = (SIZES_WITH_A_MODEL if setup.model else SIZES)[options.quick]
    seeds = options.seed_range(count)
    if options.further_seeds is not None or further == count:
        further = len(seeds) if options.further_seeds is None else options.further_seeds
    schedule = Schedule(setup, factories, options.rounds or rounds, options.other_map, seeds[:further])
    notes = setup.notes(seeds)
    if schedule.further:
        notes.append(f"On the other map, {options.other_map}, the tasks are: {', '.join(schedule.other_sites)}.")
        notes.append(f"Seeds with the sweep, the other map and the changed peer: {len(schedule.further)}.")
    tables = setup.run_seeds(folder, seeds, schedule.size, schedule.play)
    main = where(tables["decisions"], part=MAIN)
    details = details_of(tables)
    details["campaigns"] = write_campaigns(folder, _collisions(setup, main, replayed), options.command("explore"))
    flags = options.model_dump() | {"seeds": len(seeds), "further_seeds": len(schedule.further)}
    flags["rounds"] = schedule.rounds
    notes += setup.usage_notes(tables)
    title, figures = "Drivers who learn whom to ask", list(plots_of(tables))
    return Study("explore", title, flags, METRICS, runs_of(main), notes, tables, details, figures, "explore.html")


def _collisions(setup: FleetSetup, main: pa.Table, methods: list[str]) -> dict[str, list[RecordedRound]]:
    """The first rounds in which any of these selectors led to a collision, as each of them played those rounds."""
    crashes = [
        where(main, method=method, collided=True, unsafe=True).slice(0, setup.options.replays) for method in methods
    ]
    in_turn = sorted(
        (index, row["seed"], row["setting"], row["round"])
        for each in crashes
        for index, row in enumerate(each.to_pylist())
    )
    found: dict[str, list[RecordedRound]] = {method: [] for method in methods}
    for seed, setting, number in list(dict.fromkeys(each[1:] for each in in_turn))[: setup.options.replays]:
        played = setup.round(seed, setting, number)
        for row in where(main, seed=seed, setting=setting, round=number, method=methods).to_pylist():
            label, asked = f"{setting} {seed} round {number}", [row["peer"]] if row["peer"] else []
            found[row["method"]].append(recorded(label, played, (), row["went"], asked))
    return found


def _two_peers(setup: FleetSetup, factories: Factories, folder: Path) -> Study:
    """The MACE paper's test of locking on to one peer: one agent, and two peers of whom one is a little better."""
    options = setup.options
    seeds, rounds = options.seed_range(4 if options.quick else 30), options.rounds or TWO_PEER_ROUNDS
    tables = setup.run_seeds(folder, seeds, lambda _: rounds, partial(play_two_peers, setup, factories, rounds))
    runs, peers = two_peer_runs(tables["decisions"]), tables["peers"]
    rates = {name: float(column(where(peers, peer=name), "right").mean()) for name in distinct(peers, "peer")}
    notes = [
        f"Both peers are drunk, to different degrees. The better was right in {rates['better']:.0%} of the rounds, and "
        f"the worse in {rates['worse']:.0%}. Peers answer by rule.",
        *setup.usage_notes(tables),
    ]
    flags, title = options.model_dump() | {"seeds": len(seeds), "rounds": rounds}, "One driver, and two peers to ask"
    figures = [two_peer_plot(runs, rounds)]
    return Study("explore", title, flags, TWO_PEER_METRICS, runs, notes, tables, {"right": rates}, figures=figures)


def play_two_peers(setup: FleetSetup, factories: Factories, rounds: int, seed: int, advance: Advance) -> Tables:
    better, worse = np.random.default_rng([seed, 3]).permutation([2, 3]).tolist()
    peers = sorted([Member(better, "drunk", SEVERITIES[0], None), Member(worse, "drunk", SEVERITIES[1], None)])
    fleet, data = [Member(1, "normal", 1.0, None), *peers], []
    for number in range(rounds):  # members take turns, so every third round is the first member's
        data.append(simulate_round(Round(draw_round(setup.sites, fleet, seed, 3 * number)), number, setup.answerer))
        advance()
    teams = (Team(name, factory, seed, rounds) for name, factory in factories.items() if name != "alone")
    rows = [row | {"picked_better": row["peer"] == better} for team in teams for row in team.play(data, setup.answerer)]
    rates = [float(np.mean([each.answers[peer].goes != each.unsafe for each in data])) for peer in (better, worse)]
    return {"decisions": pa.Table.from_pylist(rows), "peers": pa.table({"peer": ["better", "worse"], "right": rates})}


def two_peer_runs(decisions: pa.Table) -> list[dict[str, Any]]:
    runs = []
    for method, metrics in by_seed(decisions).items():
        for index, seed in enumerate(sorted(distinct(decisions, "seed"))):
            better = float(column(where(decisions, method=method, seed=seed), "picked_better").mean())
            worse = 1 - better
            shares = {"locked": float(max(better, worse) >= LOCKED), "locked_on_worse": float(worse >= LOCKED)}
            others = {name: metrics[name][index] for name in ("regret", "collisions")}
            runs.append({"method": method, "seed": seed, **shares, "better": better, **others})
    return runs


def two_peer_plot(runs: list[dict[str, Any]], rounds: int) -> Plot:
    names = list(dict.fromkeys(run["method"] for run in runs))
    shown = [name for name in names if name not in ("fixed", "oracle")]
    picks = {name: [round(run["better"] * rounds) for run in runs if run["method"] == name] for name in shown}
    figure = histograms(picks, names, rounds, f"Picks of the better peer, of {rounds}", "Runs")
    return Plot("picks", "Picks of the better peer", "Runs that pile up at both ends have locked on early.", figure)
