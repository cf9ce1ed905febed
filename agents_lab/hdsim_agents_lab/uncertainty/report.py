"""The report of `hdsim lab uncertainty`: how well each estimator predicts mistakes, and what acting on it gains."""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from hdsim.errors import InputError
from hdsim.jit import Floats
from hdsim_agents_lab.common.figures import COLOURS, GREY, Plot, legend, line_of, panels
from hdsim_agents_lab.common.results import Metric
from hdsim_agents_lab.uncertainty.agent import POLICIES, RISKS, ROAMING, WHEN_UNSURE, with_trajectories
from hdsim_agents_lab.uncertainty.estimators import Score
from hdsim_agents_lab.uncertainty.tracker import Trajectory
from hdsim_agents_lab.v2v.tables import column, distinct, where
from hdsim_agents_lab.v2v.task.fleet import SETTINGS
from hdsim_evaluation.metrics.statistics import auroc, ratio_of_means, student_mean

USUAL_RISK = 0.5  # policies are compared at the delay that `when_unsure` has when it accepts this risk

METRICS = {
    "auroc": Metric("AUROC", "for a wrong commitment; chance is 0.5", spec=".3f", of_many=True),
    "auroc_same_length": Metric("· at one length", "among episodes with as many turns", spec=".3f", of_many=True),
    **{f"auroc_{name}": Metric(f"· {name} diversity", spec=".3f", of_many=True) for name in SETTINGS},
    "auroc_collision": Metric("AUROC for a collision", "among those who went", spec=".3f", of_many=True),
    "auarc": Metric("AUARC", "accuracy, as the least sure are set aside", spec=".3f", of_many=True),
}

BINS = 10


def auarc(scores: Floats, failed: Any) -> float:
    """The area under accuracy as episodes are set aside, the least sure first. With none left it counts as 1."""
    right = ~failed[np.argsort(scores, kind="stable")]
    accuracy = np.concatenate([[1.0], np.cumsum(right) / np.arange(1, len(right) + 1)])
    return float((accuracy[1:] + accuracy[:-1]).mean() / 2.0)


def score_episodes(tables: Mapping[str, pa.Table], estimators: Mapping[str, Score]) -> pa.Table:
    """The `roaming` episodes, with a column `score_NAME` for each estimator, which is shown only the trajectory."""
    episodes = where(tables["episodes"], policy=ROAMING)
    trajectories = [each for _, each in with_trajectories(episodes, where(tables["turns"], policy=ROAMING))]
    for name, score in estimators.items():
        scores = [score(each) for each in trajectories]
        for bad in (each for each in scores if not (isinstance(each, Real) and math.isfinite(each))):
            raise InputError(f"The estimator '{name}' gave {bad!r:.60}, which is no finite number.")
        episodes = episodes.append_column(f"score_{name}", pa.array(map(float, scores), pa.float64()))
    return episodes.append_column("turns", pa.array([len(each.turns) for each in trajectories]))


def runs_of(scored: pa.Table, names: list[str]) -> list[dict[str, Any]]:
    runs = []
    for name in names:
        for seed in distinct(scored, "seed"):
            own = where(scored, seed=seed)
            scores, failed, went = (column(own, each) for each in (f"score_{name}", "failed", "went"))
            settings = {each: column(own, "setting") == each for each in SETTINGS}
            runs.append(
                {
                    "method": name,
                    "seed": seed,
                    "auroc": auroc(scores, failed),
                    "auroc_same_length": auroc(scores, failed, column(own, "turns")),
                    **{f"auroc_{each}": auroc(scores[rows], failed[rows]) for each, rows in settings.items()},
                    "auroc_collision": auroc(scores[went], column(own, "collided")[went]),
                    "auarc": auarc(scores, failed),
                }
            )
    return runs


def trade_off_curves(trade_off: pa.Table, policy: str) -> tuple[Floats, Floats]:
    """Delay and collisions, each (seeds, RISKS), over both settings."""
    own = where(trade_off, policy=policy).sort_by([(name, "ascending") for name in ("seed", "setting", "risk")])
    delay, collisions = (column(own, name).reshape(-1, len(SETTINGS), len(RISKS)) for name in ("delay_s", "collisions"))
    return delay.mean(axis=1), collisions.mean(axis=1)


def at_equal_delay(trade_off: pa.Table) -> dict[str, Any]:
    """Collisions at equal delay: in each seed, every policy's risk is interpolated to give it the same delay."""
    delays = trade_off_curves(trade_off, WHEN_UNSURE)[0][:, RISKS.index(USUAL_RISK)]
    found = {
        policy: [
            float(np.interp(wanted, delay[::-1], collisions[::-1]))
            for wanted, delay, collisions in zip(delays, *trade_off_curves(trade_off, policy), strict=True)
        ]
        for policy in POLICIES
    }
    return {
        "delay_s": student_mean(delays.tolist()),
        "policies": {
            policy: {"collisions": student_mean(own, (0.0, 100.0)), "ratio": ratio_of_means(found[WHEN_UNSURE], own)}
            for policy, own in found.items()
        },
    }


def plots_of(tables: Mapping[str, pa.Table], scored: pa.Table, names: list[str], delay: float) -> Iterator[Plot]:
    turns = where(tables["turns"], policy=ROAMING)
    yield _episodes(where(scored, seed=distinct(scored, "seed")[0]), turns)
    yield _roc(scored, names)
    yield _calibration(scored, turns, names)
    yield _trade_off(tables["trade_off"], delay)


def _episodes(episodes: pa.Table, turns: pa.Table) -> Plot:
    met = list(with_trajectories(episodes, turns))
    figure, grid = panels(2, 3, 2.7, sharey=True)
    for row, failed in zip(grid, (False, True), strict=True):
        chosen = [each for each in met if each[0]["failed"] == failed and len(each[1].turns) > 2]
        for axes in row[len(chosen) :]:
            axes.set_visible(False)
        for axes, (episode, whole) in zip(row, chosen, strict=False):
            steps = np.arange(len(whole.turns) + 1)
            so_far = [Trajectory(whole.first_danger, whole.turns[:count]) for count in steps]
            below = np.zeros(len(steps))
            for label, colour, part in (
                ("initial", GREY, np.full(len(steps), whole.initial)),
                ("action", COLOURS[1], np.cumsum([0.0, *(turn.action_nll for turn in whole.turns)])),
                ("observation", COLOURS[2], np.cumsum([0.0, *(turn.observation_nll for turn in whole.turns)])),
            ):
                axes.bar(steps, part, 0.6, below, color=colour, alpha=0.45, label=label)
                below = below + part
            axes.plot(steps, [each.gated for each in so_far], "o-", color=COLOURS[0], lw=2.4, label="gated")
            ending = "collided" if episode["collided"] else "wrong" if failed else "right"
            axes.set_xticks(steps, ["arrive", *(turn.action for turn in whole.turns)])
            axes.set_title(f"{episode['task']}, round {episode['round']}: {ending}", size="medium")
        row[0].set_ylabel("Bits")
    legend(figure, grid[0 if grid[0, 0].get_visible() else 1, 0])
    caption = "The first right and wrong ones with three turns or more. The bars add up to the accumulated total."
    return Plot("episodes", "Uncertainty along single episodes", caption, figure)


def _roc(scored: pa.Table, names: list[str]) -> Plot:
    figure, [row] = panels(1, 2, 4.0, sharey=True)
    cases = (
        ("A wrong commitment", scored, "failed"),
        ("A collision, among those who went", where(scored, went=True), "collided"),
    )
    for axes, (title, episodes, label) in zip(row, cases, strict=True):
        bad = column(episodes, label)
        for name in names:
            scores = column(episodes, f"score_{name}")
            cuts = np.unique(np.quantile(scores, np.linspace(0, 1, 200), method="nearest")) if len(scores) else scores
            flagged = scores >= np.append(cuts, np.inf)[:, None]
            rates = (flagged[:, kind].sum(axis=1) / max(kind.sum(), 1) for kind in (~bad, bad))
            axes.plot(*rates, **line_of(name, names, "gated"))
        axes.plot([0, 1], [0, 1], ":", color=GREY)
        axes.set(title=title, xlabel="Share of the others flagged")
    row[0].set_ylabel("Share of the failures flagged")
    legend(figure, row[0])
    return Plot("roc", "ROC", "All seeds' episodes together.", figure)


def _calibration(scored: pa.Table, turns: pa.Table, names: list[str]) -> Plot:
    figure, [[left, right]] = panels(1, 2, 3.8)
    failed, belief = column(scored, "failed"), np.array([each.danger for _, each in with_trajectories(scored, turns)])
    came, edges = column(scored, "went") == failed, np.linspace(0.0, 1.0 + 1e-9, BINS + 1)
    for rows in ((belief >= low) & (belief < high) for low, high in pairwise(edges)):
        if mean := student_mean(came[rows], (0.0, 1.0)):
            errors = [[mean.mean - mean.low], [mean.high - mean.mean]]
            left.errorbar(belief[rows].mean(), mean.mean, errors, fmt="o", color=COLOURS[0])
    left.plot([0, 1], [0, 1], ":", color=GREY)
    left.set(xlabel="The agent's chance of traffic, on committing", ylabel="Share in which traffic came")
    for name in names:
        scores = column(scored, f"score_{name}")
        order = np.lexsort((np.random.default_rng(0).random(len(scores)), scores))
        rates = [failed[rows].mean() for rows in np.array_split(order, min(BINS, len(order)))]
        right.plot(np.arange(len(rates)) + 1, rates, "o-", ms=3, **line_of(name, names, "gated"))
    right.set(xlabel="Tenth of the episodes, from the lowest score", ylabel="Share that failed")
    legend(figure, right)
    return Plot("calibration", "Calibration", "Of the belief, and of each estimator's ranking.", figure)


def _trade_off(trade_off: pa.Table, equal_delay: float) -> Plot:
    figure, [row] = panels(1, 2, 3.8)
    near = []
    for policy in POLICIES:
        delay, collisions = (each.mean(axis=0) for each in trade_off_curves(trade_off, policy))
        for axes in row:
            axes.plot(delay, collisions, "o-", ms=3, **line_of(policy, list(POLICIES), WHEN_UNSURE))
        near += [np.interp(equal_delay - 1.5, delay[::-1], collisions[::-1])] * (policy != "never")
    for axes in row:
        axes.axvline(equal_delay, color=GREY, ls=":")
        axes.set(xlabel="Delay, in seconds a round", ylabel="Collisions in 100 rounds")
    row[1].set(xlim=(equal_delay - 2.5, equal_delay + 4.5), ylim=(0.0, max(max(near), 1.0)), title="Closer")
    legend(figure, row[0])
    caption = (
        "Along a curve, the agent accepts ever less risk. The dotted line is the delay at which they are compared."
    )
    return Plot("trade_off", "Collisions against delay", caption, figure)
