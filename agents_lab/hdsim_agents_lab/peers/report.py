"""The report of `hdsim lab explore`: regret, collisions and figures for each way of choosing which driver to ask."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.figure import Figure

from hdsim_agents_lab.common.figures import GREY, INK, Plot, band, colour_of, histograms, legend, line_of, panels
from hdsim_agents_lab.common.results import Metric
from hdsim_agents_lab.peers.bandits import ORACLE
from hdsim_agents_lab.peers.experiment import AFRESH, IDENTICAL, LIES, MAIN, PARAMETRIC, SWEEP, TRANSFER, TURNS_DRUNK
from hdsim_agents_lab.v2v.tables import column, distinct, where
from hdsim_agents_lab.v2v.task.fleet import SETTINGS
from hdsim_evaluation.metrics.statistics import ratio_of_means, student_mean

LOCKED = 0.9  # an agent is locked on if this share of its picks goes to one peer

METRICS = {
    "regret": Metric("Regret", "right answers lost, in 100 rounds", (0.0, 100.0), ".1f", of_many=True),
    "collisions": Metric("Collisions", "in 100 rounds", (0.0, 100.0), ".2f", of_many=True),
    "unsafe": Metric("Went with traffic due", "in 100 rounds", (0.0, 100.0), ".1f", of_many=True),
    "waiting": Metric("Needless waiting", "seconds a round, with the road clear", (0.0, 40.0), ".2f", of_many=True),
    "delay": Metric("All waiting", "seconds a round, needed or not", (0.0, 40.0), ".2f", of_many=True),
    "locked": Metric("Locked on", "agents with 90% of their picks on one peer", of_many=True),
}

BySeed = dict[str, dict[str, list[float]]]  # by algorithm and metric: a value for each seed

POINTS = 40  # plotted along a curve
STAGES = 4  # parts of a run, each with its own graph of who asks whom


def by_seed(decisions: pa.Table) -> BySeed:
    """Each method's mean of each metric, for each seed in order."""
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
    """`values`, one for each row of one algorithm's decisions in one condition, as an array (seeds, rounds)."""
    order = np.lexsort((column(decisions, "round"), column(decisions, "seed")))
    return np.asarray(values, float)[order].reshape(len(distinct(decisions, "seed")), -1)


def _estimates(found: BySeed) -> dict[str, Any]:
    return {
        method: {name: student_mean(values, METRICS[name].bounds) for name, values in metrics.items()}
        for method, metrics in found.items()
    }


def _against(found: BySeed) -> dict[str, Any]:
    """The ratios of `mace`'s metrics to a baseline's."""
    pairs = [("regret", "random"), ("regret", "greedy"), ("regret", "try_once")]
    pairs += [(metric, "random") for metric in ("collisions", "unsafe", "waiting", "delay")]
    return {
        f"{metric} / {other}": ratio_of_means(found["mace"][metric], found[other][metric]) for metric, other in pairs
    }


def _growth(decisions: pa.Table) -> dict[str, Any]:
    """The exponent p in regret ~ rounds^p, fitted after the first tenth of the rounds. Below 1 is sublinear."""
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
    """The metrics by diversity, over the seeds and rounds that the sweep has."""
    covered = {name: distinct(where(decisions, part=SWEEP), name) for name in ("seed", "round")}
    swept = where(decisions, part=[MAIN, SWEEP], setting=[setting, IDENTICAL], **covered)
    return {level: by_seed(where(swept, diversity=level)) for level in sorted(distinct(swept, "diversity"))}


def gain(found: BySeed, method: str = "mace", over: str = "greedy") -> list[float]:
    return np.subtract(found[over]["regret"], found[method]["regret"]).tolist()


def asked_the_changed(decisions: pa.Table, fleets: pa.Table, part: str) -> Any:
    """For each decision, whether the peer asked was the one who turns drunk or lies in that part of the study."""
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


def plots_of(tables: Mapping[str, pa.Table]) -> Iterator[Plot]:
    decisions = tables["decisions"]
    main = where(decisions, part=MAIN)
    names = [*distinct(main, "method"), AFRESH]
    yield _regret(main, names)
    yield _picks(main, names)
    yield _graphs(main, tables["fleets"])
    if SWEEP in distinct(decisions, "part"):
        yield _sweep(decisions, names)
        yield _transfer(where(decisions, part=TRANSFER), names)
        yield _changed_peer(decisions, tables["fleets"], names)


def _regret_curves(axes: Any, decisions: pa.Table, names: list[str]) -> None:
    for method in distinct(decisions, "method"):
        own = where(decisions, method=method)
        totals = np.cumsum(curves(own, column(own, "regret")), axis=1)
        shown = np.unique(np.linspace(0, totals.shape[1] - 1, POINTS).astype(int))
        band(axes, shown + 1, totals[:, shown], **line_of(method, names, "mace"))
    axes.set(xlabel="Rounds", ylabel="Regret so far", ylim=(0.0, None))


def _regret_by_setting(decisions: pa.Table, names: list[str]) -> Figure:
    figure, [row] = panels(1, len(SETTINGS))
    asking = [name for name in names if name != "alone"]
    for axes, setting in zip(row, SETTINGS, strict=True):
        _regret_curves(axes, where(decisions, setting=setting, method=asking), names)
        axes.set_title(f"{setting.capitalize()} diversity")
    legend(figure, row[0])
    return figure


def _regret(main: pa.Table, names: list[str]) -> Plot:
    caption = "Summed over the fleet, with 95% intervals. A line that bends is learning. Alone would leave the scale."
    return Plot("regret", "Regret", caption, _regret_by_setting(main, names))


def _picks(main: pa.Table, names: list[str]) -> Plot:
    shares = pick_shares(main)
    methods = [name for name in names if name in distinct(shares, "method")]
    values = {method: column(where(shares, method=method), "share") for method in methods}
    figure = histograms(values, names, 1.0, "Share of an agent's picks that went to its favourite peer", "Agents")
    caption = "Every agent of every run. To have a favourite is good only if it is the best peer: see the regret."
    return Plot("picks", "How narrowly agents pick", caption, figure)


def _graphs(main: pa.Table, fleets: pa.Table) -> Plot:
    seed, names = distinct(main, "seed")[0], distinct(main, "method")
    members = where(fleets, seed=seed, part=MAIN, setting=PARAMETRIC).to_pylist()
    angles = np.pi / 2 + 2 * np.pi * np.arange(len(members)) / len(members)
    places = {each["actor"]: np.array([math.cos(a), math.sin(a)]) for each, a in zip(members, angles, strict=True)}
    figure, grid = panels(2, STAGES, 2.7)
    for row, method in zip(grid, ("mace", "greedy"), strict=True):
        own = where(main, seed=seed, setting=PARAMETRIC, method=method)
        for axes, rounds in zip(row, np.array_split(np.arange(len(own)), STAGES), strict=True):
            edges = Counter(zip(column(own, "agent")[rounds], column(own, "peer")[rounds], strict=True))
            for (agent, peer), count in edges.items():
                share = min(count * len(members) / len(rounds), 1.0)
                style = {"arrowstyle": "-|>", "connectionstyle": "arc3,rad=0.12", "shrinkA": 6, "shrinkB": 6}
                style |= {"lw": 0.3 + 3.0 * share, "alpha": 0.2 + 0.8 * share, "color": colour_of(method, names)}
                axes.annotate("", places[peer], places[agent], arrowprops=style)
            for each in members:
                axes.plot(*places[each["actor"]], "o", color=INK)
                axes.text(
                    *1.36 * places[each["actor"]], each["style"].replace("+", "\n+"), ha="center", va="center", size=7
                )
            title = f"{method}, rounds {rounds[0] + 1} to {rounds[-1] + 1}" if len(rounds) else ""
            axes.set(xlim=(-1.8, 1.8), ylim=(-1.45, 1.6), aspect=1)
            axes.set_title(title, size="medium")
            axes.axis("off")
    caption = (
        f"Seed {seed}, with parametric diversity. An arrow points at whoever is asked. The styles are hidden from all."
    )
    return Plot("who_asks_whom", "Who asks whom, over time", caption, figure)


def _sweep(decisions: pa.Table, names: list[str]) -> Plot:
    figure, [row] = panels(1, len(SETTINGS), sharey=True)
    for axes, setting in zip(row, SETTINGS, strict=True):
        levels = sweep_of(decisions, setting)
        for method in (name for name in levels[0.0] if name not in ("greedy", "alone", ORACLE)):
            gains = np.transpose([gain(each, method) for each in levels.values()])
            band(axes, list(levels), gains, marker="o", **line_of(method, names, "mace"))
        axes.axhline(0.0, color=GREY, lw=0.8)
        axes.set(xlabel=f"{setting.capitalize()} diversity", xticks=list(levels))
    row[0].set_ylabel("Regret saved over greedy, in 100 rounds")
    legend(figure, row[0])
    return Plot("diversity", "The gain from exploring", "At 0 the peers are all normal, and all have a view.", figure)


def _transfer(moved: pa.Table, names: list[str]) -> Plot:
    caption = "The selectors learn nothing here. Only 'mace afresh' does, and it starts from nothing."
    return Plot("transfer", "On another map", caption, _regret_by_setting(moved, names))


def _changed_peer(decisions: pa.Table, fleets: pa.Table, names: list[str]) -> Plot:
    figure, grid = panels(2, 2, 2.6, sharex=True)
    for (upper, lower), part in zip(grid.T, (TURNS_DRUNK, LIES), strict=True):
        after = where(decisions, part=part, method=[name for name in names if name not in ("alone", "fixed")])
        for method in distinct(after, "method"):
            own = where(after, method=method)
            asked = curves(own, asked_the_changed(own, fleets, part))
            spans = np.array_split(np.arange(asked.shape[1]), min(6, asked.shape[1]))
            shares = np.transpose([asked[:, span].mean(axis=1) for span in spans])
            band(upper, [span.mean() + 1 for span in spans], shares, **line_of(method, names))
        upper.set(title=f"The trusted peer {part.replace('_', ' ')}", ylabel="Share of picks on it", ylim=(0, 1))
        _regret_curves(lower, after, names)
        lower.set_xlabel("Rounds since")
    legend(figure, grid[0, 0])
    caption = "The peer is the one whom mace had lately asked the most. A liar reports the opposite of what it sees."
    return Plot("betrayal", "When a trusted peer changes", caption, figure)
