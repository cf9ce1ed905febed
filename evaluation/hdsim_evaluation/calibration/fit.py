"""Car-following calibration: fits a population to recorded followers, by simulating it behind their leaders."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import lsq_linear

from hdsim.errors import InputError
from hdsim.io.files import write_json
from hdsim.jit import Floats
from hdsim_drivers.perception.program import Program
from hdsim_drivers.styles.library import TYPICAL
from hdsim_drivers.styles.population import Population
from hdsim_drivers.styles.style import SUFFIX, Style, is_style_file
from hdsim_evaluation.calibration.following import Overrides, refuse_overwriting, replace_followers
from hdsim_evaluation.calibration.measures import MOVING, WINDOW, gap_rmse, goodness_of_fit, pooled, time_gaps
from hdsim_evaluation.calibration.pairs import Pair, read_pairs
from hdsim_sim.console import progress_bar
from hdsim_sim.flags import settings_from_flags
from hdsim_sim.warm_up import warm_up_aloud

LOWEST = Population(-0.45, 0.02, 0.02, -0.3, 0.0, 0.2)
FIRST_GUESS = Population(0.0, 0.3, 0.2, 0.0, 0.03, 0.5)  # the delay is from published brake reaction times
HIGHEST = Population(0.9, 0.6, 0.5, 0.15, 0.1, 0.9)
PRIOR_SD = Population(1.0, 0.5, 0.08, 0.3, 0.04, 0.2)  # a move this far from the guess costs one tolerance

STEPS = 4
PROBE = 0.06  # share of a parameter's range, for derivatives; smaller ones drown in the drivers' noise
PIECE_SECONDS, MOST_SECONDS = 180.0, 20_000.0  # the length of a piece of a pair, and of all pieces together
QUANTILES = np.linspace(0.025, 0.975, 20)
TOLERANCES = {"time_gap": 0.1, "accel": 0.03}  # s and m/s² by which a typical quantile may be off
DRIFT_TOLERANCE = 0.1  # for the standard deviation of the log time gap within a pair
RMSE_TOLERANCE = 0.08  # share of the mean gap
RUNS = 2 * (STEPS * (len(FIRST_GUESS) + 1) + 1)  # simulations of all the pairs

FORMAT = 1
FEW_PAIRS = 20


def overrides_for(population: Population) -> Overrides:
    return Overrides(programs={TYPICAL: Program(baseline=population.baseline())})


def pieces(pairs: Sequence[Pair], seed: int) -> list[Pair]:
    """The pairs cut into pieces, and thinned if many, so that a fit takes about the same time for any file."""
    cut = []
    for pair in pairs:
        known = np.flatnonzero((pair.gap > 0.0) & np.isfinite(pair.v_follower))
        count = max(round((pair.t[-1] - pair.t[0]) / PIECE_SECONDS), 1)
        for rows in (rows for rows in np.array_split(known, count) if len(rows) > 1):
            columns = {name: getattr(pair, name)[rows] for name in ("t", "gap", "v_follower", "v_leader")}
            cut.append(replace(pair, rows=[pair.rows[row] for row in rows], **columns))
    order = np.random.default_rng(seed).permutation(len(cut))
    seconds = np.cumsum([cut[number].t[-1] - cut[number].t[0] for number in order])
    return [cut[number] for number in sorted(order[: np.searchsorted(seconds, MOST_SECONDS) + 1])]


def _profile(pairs: Sequence[Pair]) -> Floats:
    """The statistics that are to be matched, in units of the tolerances."""
    parts = []
    for measure, tolerance in TOLERANCES.items():
        values = pooled(pairs, measure)
        parts.append(np.quantile(values if len(values) else [0.0], QUANTILES) / tolerance / np.sqrt(len(QUANTILES)))
    drifts = [np.log(np.maximum(gaps, 0.1)).std() for gaps in map(time_gaps, pairs) if len(gaps) > 1]
    return np.concatenate([*parts, [np.mean(drifts or [0.0]) / DRIFT_TOLERANCE]])


def fit_population(pairs: Sequence[Pair], seed: int, on_run: Callable[[], None] = lambda: None) -> Population:
    """Fit by Gauss-Newton steps, with the same seed in every run, and return the best population that was tried.

    It must match both with drivers drawn at random, as in traffic, and with each suited to its pair's first row.
    """
    pairs = pieces(pairs, seed)
    target, mean_gap = _profile(pairs), float(np.mean(np.concatenate([pair.gap for pair in pairs])))
    low, high, guess, prior_sd = (np.array(each) for each in (LOWEST, HIGHEST, FIRST_GUESS, PRIOR_SD))

    def residuals(values: Floats) -> Floats:
        overrides, parts = overrides_for(Population(*values.tolist())), [(values - guess) / prior_sd]
        for suited in (False, True):
            simulated = replace_followers(pairs, TYPICAL, seed, overrides, suited)
            parts.append(_profile(simulated) - target)
            on_run()
        return np.concatenate([*parts, [gap_rmse(pairs, simulated) / mean_gap / RMSE_TOLERANCE]])

    values, tried = guess, []
    for step in range(STEPS + 1):
        errors = residuals(values)
        tried.append((float(errors @ errors), values.tolist()))
        if step == STEPS:
            break
        probes = PROBE * (high - low) * np.where(values + PROBE * (high - low) > high, -1.0, 1.0)
        slopes = np.column_stack([residuals(values + probe) - errors for probe in np.diag(probes)]) / probes
        reach = (high - low) * 0.4 * 0.6**step
        bounds = np.maximum(low - values, -reach), np.minimum(high - values, reach)
        values = np.clip(values + lsq_linear(slopes, -errors, bounds).x, low, high)
    return Population(*(round(value, 3) for value in min(tried)[1]))


def read_recordings(path: Path, columns: Iterable[str] = ()) -> list[Pair]:
    """Read a file's pairs. Followers must be recorded throughout, not only in their first rows."""
    pairs = read_pairs(path, columns).pairs
    if min(len(pooled(pairs, measure)) for measure in ("time_gap", "accel")) < 2 or not pieces(pairs, 0):
        raise InputError(f"'{path}' has no follower that is recorded for {WINDOW:g} s and above {MOVING:g} m/s.")
    return pairs


def calibrate(
    sources: Sequence[Path], out: Path, seed: int = 0, overwrite: bool = False, columns: Sequence[str] = ()
) -> dict[str, Any]:
    """Write the fitted population as a style file, and say how well it fits, with another seed."""
    seed = settings_from_flags({"seed": seed}).seed
    if not is_style_file(out.name):
        raise InputError(f"--out '{out}' should end in {SUFFIX}, so that a mix can name it.")
    pairs = [pair for source in sources for pair in read_recordings(source, columns)]
    refuse_overwriting(out, sources, overwrite)
    warm_up_aloud()
    with progress_bar("{task.percentage:.0f}%") as bar:
        task = bar.add_task("Fitting", total=RUNS)
        population = fit_population(pairs, seed, lambda: bar.advance(task))
    description = f"A population fitted to {len(pairs)} car-following pairs."
    style = Style(author="hdsim calibrate", description=description, program=Program(baseline=population.baseline()))
    write_json(out, style.model_dump(mode="json"))
    checked = pieces(pairs, seed)
    fit = goodness_of_fit(checked, replace_followers(checked, TYPICAL, seed ^ 1, overrides_for(population)))
    limits = zip(population._fields, population, LOWEST, HIGHEST, strict=True)
    notes = [f"{name} is at the end of its range." for name, value, *ends in limits if value in ends]
    notes += [f"With {len(pairs)} pairs, the spread between drivers is only roughly known."] * (len(pairs) < FEW_PAIRS)
    return {"format": FORMAT, "file": str(out), "population": population._asdict(), "fit": fit, "notes": notes}
