"""`hdsim lab advantage`: can the learnt adversary's token probabilities tell which step makes the stack crash?"""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib.ticker import PercentFormatter
from pydantic import Field

from hdsim_agents_lab.common.figures import GREY, Plot, colour_of, panels
from hdsim_agents_lab.common.options import Texts, read_options
from hdsim_agents_lab.common.results import LabResult, Metric, Study, save_study
from hdsim_agents_lab.director.env import DirectorEnv
from hdsim_agents_lab.director.saved import DirectorCard, SavedDirector, need_lab_extra
from hdsim_agents_lab.director.training.study import train
from hdsim_evaluation.metrics.statistics import student_mean
from hdsim_evaluation.resuming import RESULTS_FILE, claim_folder, journal_in
from hdsim_sim.console import progress_bar
from hdsim_sim.settings import Settings
from hdsim_sim.warm_up import warm_up_aloud

DIRECTOR_FOLDER = "director"
SEEDS, ENCOUNTERS = (5, 1), (200, 100)  # in full, and with --quick

_RULES = {"running_sum": "running sum", "drop": "steepest drop", "lowest": "lowest score"}


def _naming(case: str) -> dict[str, Metric]:
    shares = {rule: Metric(f"Decisive {case}, by {words}", of_many=True) for rule, words in _RULES.items()}
    return shares | {"error": Metric("Steps off", "by lowest score", (0.0, 3.0), ".2f", of_many=True)}


METRICS = {
    "best_direction": Metric("Best direction", "failures an episode; one simulation", spec=".1%", of_many=True),
    "vote": Metric("Weighted vote", "likewise; for random, a plain majority", spec=".1%", of_many=True),
    "best_episode": Metric("Best episode", "the paper's use; all are simulated", spec=".1%", of_many=True),
    "auroc": Metric("AUROC", "of foretelling a failure", spec=".2f", of_many=True),
    "spearman": Metric("Spearman's ρ", "likewise", (-1.0, 1.0), ".2f", of_many=True),
    **{f"{case}_{name}": metric for case in ("lapse", "mistake") for name, metric in _naming(case).items()},
}


class AdvantageOptions(Settings):
    director: Texts = Field(default=[])
    quick: bool = False
    seed: int = Field(default=0, ge=0, lt=2**61)
    seeds: int | None = Field(default=None, ge=1, le=1000)
    test_map: str | None = Field(default=None, min_length=1)
    encounters: int | None = Field(default=None, ge=1, le=100_000)
    best_of: int = Field(default=8, ge=2, le=256)


def advantage(*, out: str | os.PathLike[str] | None = None, overwrite: bool = False, **flags: Any) -> LabResult:
    """Run `hdsim lab advantage`, with its flags as keywords. Several directors take turns over the seeds."""
    options = read_options(AdvantageOptions, None, flags)
    need_lab_extra("hdsim lab advantage")
    saved = [SavedDirector.at(folder) for folder in options.director]
    count = options.seeds or (len(saved) if len(saved) > 1 else SEEDS[options.quick])
    plan = options.model_dump() | {"seeds": count, "encounters": options.encounters or ENCOUNTERS[options.quick]}
    with (
        claim_folder(out, "advantage", overwrite) as folder,
        journal_in(folder, plan | {"director": [each.digest[:16] for each in saved]}, overwrite) as journal,
    ):
        if not saved:
            own = folder / DIRECTOR_FOLDER
            if overwrite or not (own / RESULTS_FILE).exists():
                train(out=own, overwrite=overwrite, quick=options.quick, seed=options.seed, test_map=options.test_map)
            saved = [SavedDirector.at(own)]
        warm_up_aloud()
        by_seed = {}
        with progress_bar() as bar:
            for turn in bar.track(range(count), description="Seeds"):
                seed, director = options.seed + turn, saved[turn % len(saved)]
                by_seed[seed] = journal.once(f"seed-{seed}", partial(_run_seed, director, plan, seed))
        return save_study(folder, _study(by_seed, plan, saved[0].card))


def _run_seed(saved: SavedDirector, plan: Mapping[str, Any], seed: int) -> dict[str, Any]:
    from hdsim_agents_lab.director.advantage.evaluation import evaluate_scorers, scorers_for

    env = DirectorEnv(saved.card.settings, saved.card.routes, saved.card.casts, is_training=True)
    test_env = env.held_out(plan["test_map"], seed)
    test_env.space  # noqa: B018 (a bad map is refused before any work)
    director, reference = saved.load()
    scorers = scorers_for(director, reference, env, seed)
    return evaluate_scorers(director.sample, scorers, test_env, plan["encounters"], plan["best_of"], seed)


def _plot(rows: Sequence[Mapping[str, Any]], methods: Sequence[str]) -> Plot:
    shown = ("best_direction", "auroc", "lapse_lowest", "mistake_lowest")
    figure, [row] = panels(1, len(shown), 4.0, sharey=True)
    for axes, name in zip(row, shown, strict=True):
        axes.set_title(METRICS[name].label.replace(", ", ",\n"), size="medium")
        axes.xaxis.set_major_formatter("{x:g}" if name == "auroc" else PercentFormatter(1.0))
        axes.locator_params(axis="x", nbins=4, steps=[1, 2, 5, 10])
        axes.set(yticks=range(len(methods)), ylim=(len(methods) - 0.5, -0.5))
        axes.set_yticklabels([method.replace("_", " ") for method in methods])
        for place, method in enumerate(methods):
            values = [each[name] for each in rows if each["method"] == method and each[name] is not None]
            if mean := student_mean(values, METRICS[name].bounds):
                spread = [[mean.mean - mean.low], [mean.high - mean.mean]] if mean.n > 1 else None
                axes.errorbar(mean.mean, place, xerr=spread, fmt="o", color=colour_of(method, methods))
                if method == "random":
                    axes.axvline(mean.mean, color=GREY, lw=0.8, ls=":")
    caption = "The dotted line is a random pick. Bars are 95% intervals over seeds."
    return Plot("uses", "The three uses", caption, figure)


def _study(by_seed: Mapping[int, Mapping[str, Any]], flags: Mapping[str, Any], card: DirectorCard) -> Study:
    rows = [
        {"method": method, "seed": seed, **dict.fromkeys(METRICS), **row}
        for seed, each in by_seed.items()
        for method, row in each["rows"].items()
    ]
    methods, cases = list(dict.fromkeys(row["method"] for row in rows)), [each["cases"] for each in by_seed.values()]
    total = {name: sum(each[name] for each in cases) for name in cases[0]}
    gains = {
        method: {
            name: student_mean([each["rows"][method][name] - each["rows"]["random"][name] for each in by_seed.values()])
            for name in ("best_direction", "best_episode")
            if name in by_seed[flags["seed"]]["rows"][method]
        }
        for method in methods[1:]
    }
    notes = [
        f"An oracle that kept the best of {flags['best_of']} episodes would have "
        f"{fmean(each['oracle'] for each in cases):.1%} of failures.",
        f"The decisive lapse is the one direction without which a failure is gone: {total['lapses']} cases, in "
        f"{total['first_lapse']} of which it is the first step.",
        "The decisive mistake is the step at which a miss lost the most of its chance of a failure, by replays from "
        f"each step: {total['mistakes']} cases, in {total['first_mistake']} of which it is the first step.",
        "The reward models are trained on further episodes, on the director's own map. Progress advantage needs none.",
    ]
    details = {
        "maps": {"training": Path(card.settings.map).stem, "test": Path(flags["test_map"] or card.settings.map).stem},
        "gains": gains,
        "cases": cases,
        "aggregations": {method: [each["aggregations"][method] for each in by_seed.values()] for method in methods[1:]},
    }
    title = "What the director's own probabilities tell of its directions"
    metrics = {name: metric for name, metric in METRICS.items() if any(row[name] is not None for row in rows)}
    return Study("advantage", title, flags, metrics, rows, notes, {}, details, [_plot(rows, methods)], "advantage.html")
