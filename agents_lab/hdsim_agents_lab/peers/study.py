"""`hdsim lab explore` as a Python call."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from hdsim_agents_lab.lab_folder import LabResult, Study, save_study
from hdsim_agents_lab.model_calls import usage_note
from hdsim_agents_lab.options import ExploreOptions, read_options
from hdsim_agents_lab.peers.baselines import IN_CONTEXT, ORACLE, SELECTORS, InContext
from hdsim_agents_lab.peers.measures import METRICS, details_of, runs_of
from hdsim_agents_lab.peers.play import Factory
from hdsim_agents_lab.peers.plots import plots_of
from hdsim_agents_lab.peers.schedule import AFRESH, MAIN, Schedule
from hdsim_agents_lab.peers.selector import Selector
from hdsim_agents_lab.peers.two_peers import ROUNDS, TWO_PEER_METRICS, play_two_peers, two_peer_plot, two_peer_runs
from hdsim_agents_lab.plugins import named
from hdsim_agents_lab.tables import column, distinct, where
from hdsim_agents_lab.v2v.fleet_setup import FleetSetup
from hdsim_agents_lab.v2v.task.campaigns import Recorded, recorded, write_campaigns
from hdsim_agents_lab.v2v.task.fleet import SETTINGS, draw_fleet, draw_situation
from hdsim_agents_lab.v2v.task.rounds import Round
from hdsim_evaluation.resuming import Journal, claim_folder

# Seeds, those of them that get the further parts, and rounds for each agent: in full, and with --quick.
SIZES = {False: (20, 20, 120), True: (4, 1, 120)}
SIZES_WITH_A_MODEL = {False: (3, 0, 20), True: (1, 0, 2)}
REPLAYED = ("mace", "random")


def explore(
    *,
    config: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    **flags: Any,
) -> LabResult:
    """The keywords are the flags of `hdsim lab explore`, with `_` for `-`. A stopped study goes on in its `out`."""
    options = read_options(ExploreOptions, config, flags)
    setup = FleetSetup(options, Selector, overwrite, by_rule=options.rule_answers or options.two_peers)
    own = named(setup.classes, Selector, [*SELECTORS, IN_CONTEXT, ORACLE, AFRESH])
    factories: dict[str, Factory | None] = {**SELECTORS, **own}
    if setup.model:
        factories[IN_CONTEXT] = partial(
            InContext, model=setup.model, prompts=setup.prompts, temperature=options.temperature
        )
    factories[ORACLE] = None
    with claim_folder(out, "explore", overwrite) as folder:
        if options.two_peers:
            study = _two_peers(setup, options, factories, folder)
        else:
            study = _fleets(setup, options, factories, folder, [*REPLAYED, *own])
        result = save_study(folder, study)
        Journal(folder).discard()
        return result


def _fleets(
    setup: FleetSetup,
    options: ExploreOptions,
    factories: Mapping[str, Factory | None],
    folder: Path,
    replayed: list[str],
) -> Study:
    count, further, rounds = (SIZES_WITH_A_MODEL if setup.model else SIZES)[options.quick]
    seeds = range(options.seed, options.seed + (options.seeds or count))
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
    sizes = {"seeds": len(seeds), "further_seeds": len(schedule.further), "rounds": schedule.rounds}
    return Study(
        "explore",
        "Drivers who learn whom to ask",
        options.model_dump() | sizes,
        METRICS,
        runs_of(main),
        notes + usage_note(tables, options.llm),
        tables,
        details,
        figures=list(plots_of(tables)),
        template="explore.html",
    )


def _collisions(setup: FleetSetup, main: pa.Table, methods: list[str]) -> dict[str, list[Recorded]]:
    """The first rounds in which each of these methods collided, as every one of them played those."""
    crashes = [
        where(main, method=method, collided=True, unsafe=True).slice(0, setup.options.replays) for method in methods
    ]
    in_turn = sorted(
        (index, row["seed"], row["setting"], row["round"])
        for each in crashes
        for index, row in enumerate(each.to_pylist())
    )
    found: dict[str, list[Recorded]] = {method: [] for method in methods}
    for seed, setting, number in list(dict.fromkeys(each[1:] for each in in_turn))[: setup.options.replays]:
        fleet = draw_fleet(seed, setup.options.agents, SETTINGS[setting])
        played = Round(draw_situation(setup.sites, fleet, seed, number))
        for row in where(main, seed=seed, setting=setting, round=number, method=methods).to_pylist():
            label, asked = f"{setting} {seed} round {number}", [row["peer"]] if row["peer"] else []
            found[row["method"]].append(recorded(label, played, (), row["went"], asked))
    return found


def _two_peers(
    setup: FleetSetup, options: ExploreOptions, factories: Mapping[str, Factory | None], folder: Path
) -> Study:
    seeds = range(options.seed, options.seed + (options.seeds or (4 if options.quick else 30)))
    rounds = options.rounds or ROUNDS
    tables = setup.run_seeds(folder, seeds, lambda _: rounds, partial(play_two_peers, setup, factories, rounds))
    runs, peers = two_peer_runs(tables["decisions"]), tables["peers"]
    rates = {name: float(column(where(peers, peer=name), "right").mean()) for name in distinct(peers, "peer")}
    notes = [
        f"Both peers are drunk, to different degrees. The better was right in {rates['better']:.0%} of the rounds, and "
        f"the worse in {rates['worse']:.0%}. Peers answer by rule.",
        *usage_note(tables, options.llm),
    ]
    flags, title = options.model_dump() | {"seeds": len(seeds), "rounds": rounds}, "One driver, and two peers to ask"
    figures = [two_peer_plot(runs, rounds)]
    return Study("explore", title, flags, TWO_PEER_METRICS, runs, notes, tables, {"right": rates}, figures=figures)
