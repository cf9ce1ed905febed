"""`hdsim calibrate`"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from hdsim.errors import InputError
from hdsim.io.files import write_json
from hdsim_drivers.perception.program import Program
from hdsim_drivers.styles.library import TYPICAL
from hdsim_drivers.styles.style import SUFFIX, Style, is_style_file
from hdsim_evaluation.calibration.comparison import likeness
from hdsim_evaluation.calibration.fit import HIGHEST, LOWEST, RUNS, fit_population, pieces, tuning_for
from hdsim_evaluation.calibration.follow import refuse_overwriting, replace_followers
from hdsim_evaluation.calibration.measures import MOVING, WINDOW, pooled
from hdsim_evaluation.calibration.pairs import Pair, read_pairs
from hdsim_sim.console import progress_bar
from hdsim_sim.flags import settings_from_flags
from hdsim_sim.warm_up import warm_up_aloud

FORMAT = 1
FEW_PAIRS = 20


def read_recordings(path: Path, columns: Iterable[str] = ()) -> list[Pair]:
    """Pairs whose followers are recorded throughout, not only in their first rows."""
    pairs = read_pairs(path, columns).pairs
    if min(len(pooled(pairs, measure)) for measure in ("time_gap", "accel")) < 2 or not pieces(pairs, 0):
        raise InputError(f"'{path}' has no follower that is recorded for {WINDOW:g} s and above {MOVING:g} m/s.")
    return pairs


def calibrate(
    sources: Sequence[Path], out: Path, seed: int = 0, overwrite: bool = False, columns: Sequence[str] = ()
) -> dict[str, Any]:
    """Write the fitted population as a style file, and say how well it fits, with fresh dice."""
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
    fit = likeness(checked, replace_followers(checked, TYPICAL, seed ^ 1, tuning_for(population)))
    limits = zip(population._fields, population, LOWEST, HIGHEST, strict=True)
    notes = [f"{name} is at the end of its range." for name, value, *ends in limits if value in ends]
    notes += [f"With {len(pairs)} pairs, the spread between drivers is only roughly known."] * (len(pairs) < FEW_PAIRS)
    return {"format": FORMAT, "file": str(out), "population": population._asdict(), "fit": fit, "notes": notes}
