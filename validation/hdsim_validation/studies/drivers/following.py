"""Study: cross-validates car-following calibration, by simulating recorded followers that the fit never saw."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hdsim.errors import InputError
from hdsim_drivers.styles.library import NORMAL, library_program
from hdsim_drivers.styles.mix import parse_traffic
from hdsim_evaluation.calibration import measures
from hdsim_evaluation.calibration.fit import fit_population, read_recordings
from hdsim_evaluation.calibration.following import Overrides, replace_followers
from hdsim_evaluation.calibration.measures import between_halves, goodness_of_fit, likeness_table
from hdsim_evaluation.calibration.pairs import Pair, shared_recordings
from hdsim_validation.realism.baselines import fit_idm, idm_followers
from hdsim_validation.runner import StudyOptions, StudyResult, Target, never

TRAFFIC = "everyday"
FOLDS, SEEDS = 3, 5
MOST_APART = {"time_gap": 0.15, "accel": 0.05}
MOST_RMSE = 1.1  # hdsim's gap RMSE may be this many times a fitted IDM's
QUICK_PAIRS, QUICK_ROWS = 3, 200


def _held_out(fitted_to: list[Pair], left_out: list[Pair], seeds: Sequence[int]) -> tuple[list[list[Pair]], list[Pair]]:
    """Fit hdsim's drivers and an IDM to `fitted_to`. Returns `left_out` as ours drive it, by seed, and as the IDM."""
    baseline = {"baseline": fit_population(fitted_to, seeds[0]).baseline()}
    programs = {name: library_program(name).model_copy(update=baseline) for name in parse_traffic(TRAFFIC).names}
    runs = [replace_followers(left_out, TRAFFIC, seed, Overrides(programs=programs)) for seed in seeds[1:]]
    return runs, idm_followers(left_out, fit_idm(fitted_to))


def _shortened(pair: Pair) -> Pair:
    columns = "rows", "t", "gap", "v_follower", "v_leader"
    return replace(pair, **{name: getattr(pair, name)[:QUICK_ROWS] for name in columns})


def run(options: StudyOptions) -> StudyResult:
    paths = list(options.pairs) or shared_recordings().get("ngsim")
    if not paths:
        raise InputError("No recorded pairs were found. Name files with --pairs, or set HDSIM_DATA.")
    files = [read_recordings(path) for path in paths]
    files = [list(map(_shortened, pairs[:QUICK_PAIRS])) for pairs in files] if options.quick else files
    pairs = [pair for own in files for pair in own]
    if len(pairs) < FOLDS:
        raise InputError(f"{len(pairs)} pairs are too few to leave any out: {FOLDS} are needed.")
    seeds = options.seeds(1 + SEEDS, quick=2)  # the first is for the fit
    folds = np.random.default_rng(options.seed).permutation(len(pairs)) % FOLDS
    periods = np.repeat(np.arange(len(files)), list(map(len, files)))
    splits = [folds == fold for fold in range(FOLDS)]
    splits += [periods == period for period in range(len(files)) if len(files) > 1 and not options.quick]
    calls = [
        ([p for p, out in zip(pairs, split, strict=True) if not out], [pairs[n] for n in np.flatnonzero(split)], seeds)
        for split in splits
    ]
    results = options.call_all("Fits", _held_out, calls)

    recorded = [pair for _, left_out, _ in calls[:FOLDS] for pair in left_out]
    ours = [pair for run in zip(*(runs for runs, _ in results[:FOLDS]), strict=True) for fold in run for pair in fold]
    idm = [pair for _, followers in results[:FOLDS] for pair in followers]
    normal = [pair for seed in seeds[1:] for pair in replace_followers(recorded, NORMAL, seed, suited=False)]
    rows: dict[str, dict[str, Any]] = {
        TRAFFIC: goodness_of_fit(recorded, ours),
        "fitted IDM": goodness_of_fit(recorded, idm),
    }
    rows |= {NORMAL: goodness_of_fit(recorded, normal), "two real halves": between_halves(recorded, options.seed)}
    names = [f"fold {fold + 1}" for fold in range(FOLDS)] + [path.stem for path in paths]
    parts = {}
    for name, (_, left_out, _), (runs, followers) in zip(names, calls, results, strict=False):
        parts[f"{name}, {TRAFFIC}"] = goodness_of_fit(left_out, [pair for run in runs for pair in run])
        parts[f"{name}, IDM"] = goodness_of_fit(left_out, followers)
    found, ratio = rows[TRAFFIC], rows[TRAFFIC]["gap_rmse"] / rows["fitted IDM"]["gap_rmse"]
    targets = []
    for name, most in MOST_APART.items():
        claim, apart = f"the distance in {name} is at most {most:g}", found["wasserstein"][name]
        targets.append(Target(claim, f"{apart or 0.0:.3f}", apart is not None and apart <= most))
    targets += [Target(f"gap RMSE is at most {MOST_RMSE:g} times the IDM's", f"{ratio:.3f}", ratio <= MOST_RMSE)]
    targets += [never("follower collides", found["collisions"] + rows[NORMAL]["collisions"])]
    tables = [likeness_table("Each pair left out once", rows), likeness_table("Left out", parts)]
    plot = measures.plot_measures({measures.RECORDED: recorded, TRAFFIC: ours, "fitted IDM": idm, NORMAL: normal})
    return StudyResult({"pooled": rows, "left_out": parts}, tables, targets, {"following.png": plot})
