"""From the table of decisions to the study's figures."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hdsim_agents_lab.lab_folder import Metric
from hdsim_agents_lab.peers.schedule import AFRESH, IDENTICAL, LIES, MAIN, SWEEP, TRANSFER, TURNS_DRUNK
from hdsim_agents_lab.tables import column, distinct, where
from hdsim_agents_lab.v2v.task.fleet import SETTINGS
from hdsim_evaluation.metrics.statistics import ratio_of_means, student_mean

LOCKED = 0.9  # share of an agent's picks on one peer

METRICS = {
    "regret": Metric("Regret", "right answers lost, in 100 rounds", (0.0, 100.0), ".1f", of_many=True),
    "collisions": Metric("Collisions", "in 100 rounds", (0.0, 100.0), ".2f", of_many=True),
    "unsafe": Metric("Went with traffic due", "in 100 rounds", (0.0, 100.0), ".1f", of_many=True),
    "waiting": Metric("Needless waiting", "seconds a round, with the road clear", (0.0, 40.0), ".2f", of_many=True),
    "delay": Metric("All waiting", "seconds a round, needed or not", (0.0, 40.0), ".2f", of_many=True),
    "locked": Metric("Locked on", "agents with 90% of their picks on one peer", of_many=True),
}

BySeed = dict[str, dict[str, list[float]]]  # by method and metric


def by_seed(decisions: pa.Table) -> BySeed:
    """Each list is in the order of the seeds."""
    values = {
        "regret": 100.0 * column(decisions, "regret"),
        "collisions": 100.0 * column(decisions, "collided"),
        "unsafe": 100.0 * (column(decisions, "went") & column(decisions, "unsafe")),
        "waiting": column(decisions, "waited_s") * ~column(decisions, "unsafe"),
        "delay": column(decisions, "waited_s"),
    }
    table = pa.table({"method": decisions["method"], "seed": decisions["seed"], **values})
    means = table.group_by(["method", "seed"]).aggregate([(name, "mean") for name in values]).sort_by("seed")
    return {
        method: {name: where(means, method=method)[f"{name}_mean"].to_pylist() for name in values}
        for method in distinct(decisions, "method")
    }


def pick_shares(decisions: pa.Table) -> pa.Table:
    """A row for each agent of each run that asks: the share of its picks that went to its favourite."""
    keys = ["method", "seed", "setting", "agent"]
    counts = decisions.filter(pc.field("peer").is_valid()).group_by([*keys, "peer"]).aggregate([([], "count_all")])
    agents = counts.group_by(keys).aggregate([("count_all", "max"), ("count_all", "sum")])
    return agents.append_column("share", pa.array(column(agents, "count_all_max") / column(agents, "count_all_sum")))


def runs_of(main: pa.Table) -> list[dict[str, Any]]:
    shares, runs = pick_shares(main), []
    for method, metrics in by_seed(main).items():
        for index, seed in enumerate(sorted(distinct(main, "seed"))):
            own = column(where(shares, method=method, seed=seed), "share")
            locked = float(np.mean(own >= LOCKED)) if len(own) else None
            runs.append({"method": method, "seed": seed, **{k: v[index] for k, v in metrics.items()}, "locked": locked})
    return runs


def curves(decisions: pa.Table, values: Any) -> Any:
    """(seeds, rounds): one value for each row of one method in one condition, in that order."""
    order = np.lexsort((column(decisions, "round"), column(decisions, "seed")))
    return np.asarray(values, float)[order].reshape(len(distinct(decisions, "seed")), -1)


def _estimates(found: BySeed) -> dict[str, Any]:
    return {
        method: {name: student_mean(values, METRICS[name].bounds) for name, values in metrics.items()}
        for method, metrics in found.items()
    }


def _against(found: BySeed) -> dict[str, Any]:
    """What `mace` has of each, as a share of what a baseline has."""
    pairs = [("regret", "random"), ("regret", "greedy"), ("regret", "try_once")]
    pairs += [(metric, "random") for metric in ("collisions", "unsafe", "waiting", "delay")]
    return {
        f"{metric} / {other}": ratio_of_means(found["mace"][metric], found[other][metric]) for metric, other in pairs
    }


def _growth(decisions: pa.Table) -> dict[str, Any]:
    """The power of the rounds as which regret grows, fitted after the first tenth. Below 1 is sublinear."""
    found = {}
    for method in distinct(decisions, "method"):
        own = where(decisions, method=method)
        regret = sum(curves(each, column(each, "regret")) for each in (where(own, setting=name) for name in SETTINGS))
        totals, first = np.cumsum(regret, axis=1), max(np.shape(regret)[1] // 10, 1)
        rounds = np.log(np.arange(first, totals.shape[1]) + 1.0)
        powers = [np.polyfit(rounds, np.log(each[first:]), 1)[0] for each in totals if each[first:].min() > 0.0]
        found[method] = student_mean(powers)
    return found


def sweep_of(decisions: pa.Table, setting: str) -> dict[float, BySeed]:
    """By diversity, over the seeds and rounds that the sweep has."""
    covered = {name: distinct(where(decisions, part=SWEEP), name) for name in ("seed", "round")}
    swept = where(decisions, part=[MAIN, SWEEP], setting=[setting, IDENTICAL], **covered)
    return {level: by_seed(where(swept, diversity=level)) for level in sorted(distinct(swept, "diversity"))}


def gain(found: BySeed, method: str = "mace", over: str = "greedy") -> list[float]:
    return np.subtract(found[over]["regret"], found[method]["regret"]).tolist()


def asked_the_changed(decisions: pa.Table, fleets: pa.Table, part: str) -> Any:
    """For each row, whether the peer was the one who changes in that part."""
    changed = where(fleets, part=part, changed=True)
    who = dict(zip(changed["seed"].to_pylist(), changed["actor"].to_pylist(), strict=True))
    return column(decisions, "peer") == np.array([who.get(seed, math.nan) for seed in decisions["seed"].to_pylist()])


def details_of(tables: Mapping[str, pa.Table]) -> dict[str, Any]:
    decisions = tables["decisions"]
    main = where(decisions, part=MAIN)
    found = {"both": by_seed(main), **{setting: by_seed(where(main, setting=setting)) for setting in SETTINGS}}
    details: dict[str, Any] = {
        "settings": {setting: _estimates(found[setting]) for setting in SETTINGS},
        "ratios": {setting: _against(each) for setting, each in found.items()},
        "growth": _growth(main),
        "sweep": {},
        "afterwards": {},
    }
    if SWEEP in distinct(decisions, "part"):
        for setting in SETTINGS:
            levels = sweep_of(decisions, setting).items()
            details["sweep"][setting] = [
                {"diversity": level, "gain": student_mean(gain(each))} for level, each in levels
            ]
        parts = {part: by_seed(where(decisions, part=part)) for part in (TRANSFER, TURNS_DRUNK, LIES)}
        details["afterwards"] = {part: _estimates(each) for part, each in parts.items()}
        moved = parts[TRANSFER]
        details["carried_over"] = {
            other: ratio_of_means(moved["mace"]["regret"], moved[other]["regret"]) for other in ("random", AFRESH)
        }
    return details
