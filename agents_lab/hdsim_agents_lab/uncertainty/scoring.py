"""How well estimators foretell failure, and what acting on uncertainty buys."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from hdsim.errors import InputError
from hdsim.jit import Floats
from hdsim_agents_lab.lab_folder import Metric
from hdsim_agents_lab.tables import column, distinct, where
from hdsim_agents_lab.uncertainty.episodes import POLICIES, RISKS, ROAMING, WHEN_UNSURE, with_trajectories
from hdsim_agents_lab.uncertainty.estimators import Estimator
from hdsim_agents_lab.v2v.task.fleet import SETTINGS
from hdsim_evaluation.metrics.statistics import auroc, ratio_of_means, student_mean

USUAL_RISK = 0.5  # the delay of `when_unsure` with this one is the delay at which policies are compared

METRICS = {
    "auroc": Metric("AUROC", "for a wrong commitment; chance is 0.5", spec=".3f", of_many=True),
    "auroc_same_length": Metric("· at one length", "among episodes with as many turns", spec=".3f", of_many=True),
    **{f"auroc_{name}": Metric(f"· {name} diversity", spec=".3f", of_many=True) for name in SETTINGS},
    "auroc_collision": Metric("AUROC for a collision", "among those who went", spec=".3f", of_many=True),
    "auarc": Metric("AUARC", "accuracy, as the least sure are set aside", spec=".3f", of_many=True),
}


def auarc(scores: Floats, failed: Any) -> float:
    """The area under accuracy as episodes are set aside, the least sure first. With none left it counts as 1."""
    right = ~failed[np.argsort(scores, kind="stable")]
    accuracy = np.concatenate([[1.0], np.cumsum(right) / np.arange(1, len(right) + 1)])
    return float((accuracy[1:] + accuracy[:-1]).mean() / 2.0)


def score_episodes(tables: Mapping[str, pa.Table], estimators: Mapping[str, Estimator]) -> pa.Table:
    """The `roaming` episodes, with a column `score_NAME` for each estimator, which is shown only the trajectory."""
    episodes = where(tables["episodes"], policy=ROAMING)
    trajectories = [each for _, each in with_trajectories(episodes, where(tables["turns"], policy=ROAMING))]
    for name, estimator in estimators.items():
        scores = [estimator.score(each) for each in trajectories]
        for bad in (each for each in scores if not (isinstance(each, Real) and math.isfinite(each))):
            raise InputError(f"The estimator {type(estimator).__name__} gave {bad!r:.60}, which is no finite number.")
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
    """In each seed, every policy takes the risk that gives it the same delay, mixing two neighbouring ones by lot."""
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
