"""`hdsim lab uncertainty`: measures how well estimators of a driver's uncertainty predict its wrong choices."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from hdsim.errors import InputError
from hdsim.io.json_input import check_format
from hdsim_agents_lab.common.options import load_class, named, read_options
from hdsim_agents_lab.common.results import FORMAT, LabResult, Study, save_study
from hdsim_agents_lab.uncertainty.agent import KEYS, ROAMING, WHEN_UNSURE, play_seed, with_trajectories
from hdsim_agents_lab.uncertainty.estimators import ESTIMATORS, Estimator, Score
from hdsim_agents_lab.uncertainty.report import METRICS, at_equal_delay, plots_of, runs_of, score_episodes
from hdsim_agents_lab.uncertainty.tracker import CREEP, Turn, all_points
from hdsim_agents_lab.v2v.fleet_setup import FleetOptions, FleetSetup
from hdsim_agents_lab.v2v.tables import Tables, column, where
from hdsim_agents_lab.v2v.task.campaigns import RecordedRound, recorded, write_campaigns
from hdsim_agents_lab.v2v.task.rounds import TURN_SECONDS
from hdsim_agents_lab.v2v.task.scene import DT, SETTLING
from hdsim_evaluation.campaign_file import PathLike
from hdsim_evaluation.metrics.statistics import student_mean
from hdsim_evaluation.resuming import RESULTS_FILE, Journal, claim_folder, document_or_none
from hdsim_sim.flags import spelled

# (seeds, rounds for each agent in each setting of diversity), by whether --quick is given.
SIZES = {False: (20, 24), True: (5, 24)}
SIZES_WITH_A_MODEL = {False: (3, 4), True: (1, 1)}
REPLAYED = (WHEN_UNSURE, "always")
SAVED = {  # the saved tables, with the columns that scoring reads
    "episodes": (*KEYS, "task", "first_danger", "confidence", "went", "failed", "collided"),
    "turns": (*KEYS, *Turn._fields),
    "trade_off": ("seed", "policy", "setting", "risk", "collisions", "delay_s"),
}


def uncertainty(
    *,
    config: PathLike | None = None,
    rescore: PathLike | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    **flags: Any,
) -> LabResult:
    """Run `hdsim lab uncertainty`, with its flags as keywords (`_` for `-`). A stopped study resumes in its `out`."""
    options = read_options(FleetOptions, config, flags)
    if rescore is not None:
        return _rescore(Path(rescore).expanduser(), options, out, overwrite)
    setup = FleetSetup(options, Estimator, overwrite)
    estimators = _estimators(setup.classes)
    count, rounds = (SIZES_WITH_A_MODEL if setup.model else SIZES)[options.quick]
    seeds, rounds = options.seed_range(count), options.rounds or rounds
    with claim_folder(out, "uncertainty", overwrite) as folder:
        each = rounds * options.agents
        notes = setup.notes(seeds)
        tables = setup.run_seeds(folder, seeds, lambda _: 2 * each, partial(play_seed, setup, each))
        campaigns = write_campaigns(folder, _collisions(setup, tables), options.command("uncertainty"))
        used = options.model_dump() | {"seeds": len(seeds), "rounds": rounds}
        notes += setup.usage_notes(tables)
        result = save_study(folder, _study(tables, estimators, used, notes, campaigns))
        Journal(folder).discard()
        return result


def _rescore(saved: Path, options: FleetOptions, out: PathLike | None, overwrite: bool) -> LabResult:
    for flag in sorted(options.model_fields_set - {"method"}):
        raise InputError(f"{spelled(flag)} does not go with --rescore, which simulates nothing.")
    estimators = _estimators([load_class("--method", spec, [Estimator]) for spec in options.method])
    document = document_or_none(saved / RESULTS_FILE) or {}
    check_format(document.get("format", FORMAT), FORMAT, f"'{saved / RESULTS_FILE}'")
    if document.get("study") != "uncertainty" or not isinstance(document.get("flags"), dict):
        raise InputError(f"--rescore '{saved}' is not the folder of a finished `hdsim lab uncertainty`.")
    try:
        tables = {name: pq.read_table(saved / f"{name}.parquet") for name in SAVED}
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(f"--rescore '{saved}': its tables cannot be read: {error}") from None
    for name, table in tables.items():
        if missing := [each for each in SAVED[name] if each not in table.column_names]:
            raise InputError(f"--rescore '{saved}': {name}.parquet has no column '{missing[0]}'.")
    flags = document["flags"] | {"method": options.method}
    notes = [f"These are the episodes of '{saved}', scored again."]
    with claim_folder(out, "uncertainty", overwrite) as folder:
        return save_study(folder, _study(tables, estimators, flags, notes, []))


def _estimators(classes: list[type[Any]]) -> dict[str, Score]:
    return ESTIMATORS | {name: own().score for name, own in named(classes, Estimator, ESTIMATORS).items()}


def _study(
    tables: Tables, estimators: Mapping[str, Score], flags: dict[str, Any], notes: list[str], campaigns: list[Any]
) -> Study:
    scored, names = score_episodes(tables, estimators), list(estimators)
    runs, closed_loop = runs_of(scored, names), at_equal_delay(tables["trade_off"])
    gated, plain = ([run["auroc"] for run in runs if run["method"] == name] for name in ("gated", "accumulated"))
    lead = student_mean([a - b for a, b in zip(gated, plain, strict=True) if a is not None])
    failed, collided = (int(column(scored, name).sum()) for name in ("failed", "collided"))
    notes = [
        f"Of {len(scored):,} episodes of the {ROAMING} agent, {failed:,} ended in a wrong commitment, and {collided:,} "
        "in a collision.",
        *["An agent who answers by rule reads its stated confidence off the same belief that the gate uses."]
        * (flags["llm"] == "library"),
        *notes,
    ]
    details = {"lead_over_accumulated": lead, "closed_loop": closed_loop, "campaigns": campaigns}
    figures = list(plots_of(tables, scored, names, closed_loop["delay_s"].mean))
    title, tables = "Drivers who know how unsure they are", tables | {"scores": scored}
    return Study("uncertainty", title, flags, METRICS, runs, notes, tables, details, figures, "uncertainty.html")


def _collisions(setup: FleetSetup, tables: Tables) -> dict[str, list[RecordedRound]]:
    """The first rounds in which either REPLAYED policy collided, as each of the two played them."""
    crashes = where(tables["episodes"], policy=list(REPLAYED), collided=True, failed=True).to_pylist()
    keys = dict.fromkeys((row["seed"], row["setting"], row["round"]) for row in crashes)
    found: dict[str, list[RecordedRound]] = {policy: [] for policy in REPLAYED}
    for seed, setting, number in list(keys)[: setup.options.replays]:
        played = setup.round(seed, setting, number, clear_cut=False)
        own = (where(tables[name], seed=seed, round=number, policy=list(REPLAYED)) for name in ("episodes", "turns"))
        for row, trajectory in with_trajectories(*own):
            path = tuple(turn.action == CREEP for turn in trajectory.turns[:-1])
            points = list(all_points(trajectory, played.actor, SETTLING * DT, TURN_SECONDS))
            label = f"{setting} {seed} round {number}"
            found[row["policy"]].append(recorded(label, played, path, row["went"], row["asked"], points))
    return found
