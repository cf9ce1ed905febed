"""Study: do simulated drivers keep human time gaps and accelerations behind recorded leaders?"""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import wasserstein_distance

from hdsim.errors import InputError
from hdsim.jit import Floats
from hdsim_evaluation.studies.findings import Findings, never
from hdsim_evaluation.studies.follow import replace_followers
from hdsim_evaluation.studies.options import Options
from hdsim_evaluation.studies.pairs import Pair, read_pairs
from hdsim_evaluation.studies.workers import in_order

TRAFFICS = ("normal", "everyday")
HUMAN_FILES = ("ngsim_*.csv", "openacc_human.csv")
MOVING = 5.0  # m/s, above which a time gap counts
WINDOW = 1.0  # s over which a change of speed is taken
PERCENTILES = {"time_gap": (5, 50, 95), "accel": (1, 99)}
QUICK_PAIRS, QUICK_SECONDS = 16, 200.0


def time_gaps(pair: Pair) -> Floats:
    counts = (pair.v_follower > MOVING) & np.isfinite(pair.gap)
    return pair.gap[counts] / pair.v_follower[counts]


def accelerations(pair: Pair) -> Floats:
    changes = (np.interp(pair.t + WINDOW - 1e-9, pair.t, pair.v_follower, right=np.nan) - pair.v_follower) / WINDOW
    return changes[np.isfinite(changes)]


MEASURES: dict[str, Callable[[Pair], Floats]] = {"time_gap": time_gaps, "accel": accelerations}


def _pooled(pairs: Sequence[Pair], measure: str) -> Floats:
    return np.concatenate([MEASURES[measure](pair) for pair in pairs])


def _describe(pairs: Sequence[Pair]) -> dict[str, Any]:
    figures: dict[str, Any] = {"pairs": len(pairs), "collisions": sum(bool((pair.gap <= 0).any()) for pair in pairs)}
    for measure, shares in PERCENTILES.items():
        values = _pooled(pairs, measure)
        figures[measure] = {f"p{share}": float(np.percentile(values, share)) for share in shares}
        figures[measure]["sd"] = float(values.std())
    return figures


def compare(recorded: Sequence[Pair], simulated: Sequence[Pair]) -> dict[str, Any]:
    """`simulated` holds one or more repeats of `recorded`, one after another."""
    figures = _describe(simulated)
    for measure in MEASURES:
        figures[measure]["wasserstein"] = float(
            wasserstein_distance(_pooled(recorded, measure), _pooled(simulated, measure))
        )
    errors = [pair.gap - recorded[number % len(recorded)].gap for number, pair in enumerate(simulated)]
    return figures | {"gap_rmse": float(np.sqrt(np.nanmean(np.concatenate(errors) ** 2)))}


def _files(options: Options) -> list[Path]:
    folder = Path(os.environ.get("HDSIM_DATA") or "../shared/data") / "human"
    files = list(options.pairs) or [path for pattern in HUMAN_FILES for path in sorted(folder.glob(pattern))]
    if not files:
        raise InputError(f"'{folder}' holds no recorded pairs. Name files with --pairs, or set HDSIM_DATA.")
    return files


def _recorded(path: Path, quick: bool) -> list[Pair]:
    pairs = read_pairs(path).pairs
    if quick:
        pairs = [_start_of(pair, int(np.sum(pair.t <= pair.t[0] + QUICK_SECONDS))) for pair in pairs[:QUICK_PAIRS]]
    if not all(len(_pooled(pairs, measure)) > 1 for measure in MEASURES):
        raise InputError(f"'{path}' has no follower that is recorded for {WINDOW:g} s and above {MOVING:g} m/s.")
    return pairs


def _start_of(pair: Pair, end: int) -> Pair:
    return Pair(pair.name, pair.rows[:end], pair.t[:end], pair.gap[:end], pair.v_follower[:end], pair.v_leader[:end])


def run(options: Options, folder: Path) -> Findings:
    files = _files(options)
    named = len({path.stem for path in files}) == len(files)
    sets = {path.stem if named else str(path): {"recorded": _recorded(path, options.quick)} for path in files}
    cases = [
        (name, traffic, seed)
        for name in sets
        for traffic in TRAFFICS
        for seed in options.seeds(1 if options.quick else 5)
    ]
    calls = ((sets[name]["recorded"], traffic, seed, options.tuning) for name, traffic, seed in cases)
    for (name, traffic, _), pairs in zip(cases, in_order(replace_followers, calls, options.workers), strict=True):
        sets[name].setdefault(traffic, []).extend(pairs)
    results = {
        name: {"recorded": _describe(drivers["recorded"])}
        | {traffic: compare(drivers["recorded"], drivers[traffic]) for traffic in TRAFFICS}
        for name, drivers in sets.items()
    }
    normal = [figures["normal"] for figures in results.values()]
    gates = [never("normal driver collides", sum(figures["collisions"] for figures in normal))]
    return Findings({"files": results}, [_table(results)], gates, {"following.png": _plot(sets)})


def _table(results: dict[str, dict[str, Any]]) -> list[list[str]]:
    headings = ["File", "Drivers", "Time gap, s\np5  p50  p95", "\nW1", "Accel, m/s²\np1  p99   sd", "\nW1"]
    rows = [[*headings, "Gap RMSE\nm", "Collisions\nin pairs"]]
    for name, drivers in results.items():
        for traffic, figures in drivers.items():
            row = [name if traffic == "recorded" else "", traffic]
            for measure, keys in (("time_gap", ("p5", "p50", "p95")), ("accel", ("p1", "p99", "sd"))):
                row.append(" ".join(f"{figures[measure][key]:.2f}" for key in keys))
                row.append(f"{figures[measure]['wasserstein']:.3f}" if traffic in TRAFFICS else "")
            row.append(f"{figures['gap_rmse']:.1f}" if traffic in TRAFFICS else "")
            rows.append([*row, f"{figures['collisions']} in {figures['pairs']}"])
    return rows


def _plot(sets: dict[str, dict[str, list[Pair]]]) -> Figure:
    figure = Figure(figsize=(max(3.2 * len(sets), 6.0), 5.6), layout="constrained")
    panels = figure.subplots(2, len(sets), squeeze=False, sharey="row")
    for (gaps, accels), (name, drivers) in zip(panels.T, sets.items(), strict=True):
        for traffic, pairs in drivers.items():
            look: dict[str, Any] = {"color": "0.8"} if traffic == "recorded" else {"histtype": "step", "linewidth": 1.3}
            gaps.hist(_pooled(pairs, "time_gap"), 40, range=(0, 6), density=True, label=traffic, **look)
            accels.hist(_pooled(pairs, "accel"), 41, range=(-3, 3), density=True, log=True, **look)
        gaps.set_title(name, parse_math=False)
        gaps.set_xlabel("Time gap (s)")
        accels.set_xlabel("Acceleration (m/s²)")
    panels[0, 0].legend(frameon=False)
    figure.supylabel("Probability density", fontsize="medium")
    return figure
