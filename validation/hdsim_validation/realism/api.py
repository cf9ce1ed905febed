"""The realism report: simulated drivers beside real ones, in car following, pre-crash types and styles."""

import base64
import os
from collections.abc import Iterable, Sequence
from itertools import combinations, cycle, islice
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hdsim.errors import InputError, missing_extra
from hdsim.roads.load import load_map
from hdsim_evaluation.calibration import measures
from hdsim_evaluation.calibration.fit import pieces, read_recordings
from hdsim_evaluation.calibration.following import Overrides, replace_followers
from hdsim_evaluation.calibration.measures import RECORDED, likeness_table
from hdsim_evaluation.calibration.pairs import Pair, shared_recordings
from hdsim_evaluation.executors.parallel_map import worker_count
from hdsim_sim.console import say
from hdsim_sim.flags import settings_from_flags
from hdsim_sim.results_folder import REPORT_FILE
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.traffic.vehicle_spawner import check_vehicle_capacity
from hdsim_sim.warm_up import warm_up_aloud
from hdsim_sim.written_styles.style_set import gather_styles
from hdsim_validation.bench.simulators import LIBSUMO
from hdsim_validation.realism import recognition
from hdsim_validation.realism.baselines import fit_idm, idm_followers, sumo_followers
from hdsim_validation.realism.crashes import NHTSA_SHARES, crash_shares, take_census
from hdsim_validation.runner import SavedStudy, StudyOptions, StudyResult, run_and_save
from hdsim_viewer.page.pages import write_page

SEEDS, CENSUSES, QUICK_CENSUSES = 5, 60, 2
RUNS, QUICK_RUNS = (12, 6), (2, 1)  # runs on which the classifier is trained, and tested
CRASH_MAPS = {"town": 100, "highway": 60}  # the number of vehicles on each map
CENSUS_SECONDS = 600.0
SEEN_MAPS, UNSEEN_MAP = ("town", "town", "town", "highway"), "grid"


def _following(
    name: str, stem: str, pairs: list[Pair], settings: EpisodeSettings, options: StudyOptions
) -> StudyResult:
    say(f"Following the leaders of {name}.")
    overrides = Overrides(programs=gather_styles(settings).programs)
    calls = [(pairs, settings.traffic, seed, overrides) for seed in options.seeds(SEEDS, quick=1)]
    idm = fit_idm(pieces(pairs, options.seed))
    drivers = {
        settings.traffic: [pair for run in options.call_all("Seeds", replace_followers, calls) for pair in run],
        "fitted IDM": idm_followers(pairs, idm),
        **({"SUMO's default": sumo_followers(pairs, options.seed)} if LIBSUMO.is_installed else {}),
    }
    rows = {"two real halves": measures.between_halves(pairs, options.seed)}
    rows |= {who: measures.goodness_of_fit(pairs, simulated) for who, simulated in drivers.items()}
    about = (
        f"{len(pairs)} pairs. Each figure but the last two is a Wasserstein distance from the recorded followers. "
        "The IDM was fitted to these very pairs. Halves are smaller samples than the whole, and so are farther apart."
    )
    drivers = {RECORDED: pairs, **drivers}
    plots = {f"{stem}.png": measures.plot_measures(drivers), f"{stem}-waves.png": measures.plot_waves(drivers)}
    return StudyResult({"drivers": rows, "idm": idm._asdict()}, [likeness_table(name, rows)], [], plots, name, about)


def _stems(names: Iterable[str]) -> dict[str, str]:
    """For each set of recordings, the stem of its plots' files. Stems are numbered if any two would be the same."""
    stems = {name: "".join(each if each.isalnum() else "_" for each in name)[-60:] for name in names}
    if len({stem.lower() for stem in stems.values()}) == len(stems):
        return stems
    return {name: f"{number}-{stem}" for number, (name, stem) in enumerate(stems.items(), 1)}


def _between_sets(sets: dict[str, list[Pair]]) -> StudyResult:
    rows = {
        f"{one} | {two}": {"wasserstein": measures.distances(sets[one], sets[two]), "gap_rmse": None, "collisions": "-"}
        for one, two in combinations(sets, 2)
    }
    about = "The same distances between the recordings themselves. Their leaders differ too."
    return StudyResult(rows, [likeness_table("Between recordings", rows)], title="Between recordings", about=about)


def _crash_types(settings: EpisodeSettings, options: StudyOptions) -> StudyResult:
    calls = [
        (settings.model_copy(update={"map": name, "vehicles": vehicles, "seed": seed, "duration": CENSUS_SECONDS}),)
        for seed, (name, vehicles) in zip(options.seeds(CENSUSES, QUICK_CENSUSES), cycle(CRASH_MAPS.items()))
    ]
    censuses = options.call_all("Crashes", take_census, calls)
    km = sum(census.km for census in censuses)
    counts, ours, theirs = shares = crash_shares(censuses)
    typed, table = sum(counts[group] for group in NHTSA_SHARES), shares.table()
    figure = Figure(figsize=(11.0, 2.6), layout="constrained")
    panel, places = figure.subplots(), np.arange(len(ours))
    panel.bar(places - 0.2, theirs, 0.4, color="0.8", label="NHTSA")
    panel.bar(places + 0.2, ours, 0.4, label=f"simulated, {typed} crashes")
    panel.set_xticks(places, list(NHTSA_SHARES))
    panel.set_ylabel("Share")
    panel.legend(frameon=False)
    about = (
        f"{counts.total()} crashes in {km:,.0f} km on the maps {' and '.join(CRASH_MAPS)}. NHTSA's are police-reported "
        "crashes between two vehicles on all roads (Swanson et al. 2019); ours are all contacts, however light."
    )
    results = {"km": km, "counts": dict(counts)}
    return StudyResult(results, [table], [], {"crash-types.png": figure}, "Pre-crash types", about)


def _recognition(options: StudyOptions) -> StudyResult:
    training_runs, test_runs = QUICK_RUNS if options.quick else RUNS
    maps = [*islice(cycle(SEEN_MAPS), training_runs), *[options.map] * test_runs]
    calls = zip(maps, options.seeds(len(maps)), strict=True)
    runs = options.call_all("Styles", recognition.trajectories, calls)
    scores = {
        name: recognition.f1_scores(runs[:training_runs], runs[training_runs:], classes)
        for name, classes in (("f1", recognition.CLASSES[1:]), ("f1_with_normal", recognition.CLASSES))
    }
    table = [["Trait", "F1 among the four", "With normal as a fifth"]]
    table += [[trait, *(f"{each[trait]:.2f}" for each in scores.values())] for trait in recognition.CLASSES[1:]]
    tested = sum(len(classes) for _, classes in runs[training_runs:])
    about = (
        f"A classifier is trained on the maps {' and '.join(dict.fromkeys(SEEN_MAPS))}, and names the trait of "
        f"{tested} drivers on '{Path(options.map).stem}' from their trajectories. The HDSim paper trained on "
        "recordings that people had labelled, which are not available. "
        "So its figures and these are not comparable."
    )
    return StudyResult({"drivers": tested, **scores}, [table], title="Telling styles apart", about=about)


def run_realism(
    pairs: Sequence[Path] = (),
    out: str | os.PathLike[str] | None = None,
    *,
    traffic: str = "everyday",
    map: str = UNSEEN_MAP,
    column: Sequence[str] = (),
    quick: bool = False,
    seed: int = 0,
    workers: int | None = None,
    overwrite: bool = False,
) -> SavedStudy:
    """Run `hdsim realism`. The returned document also holds the report's path."""
    settings = settings_from_flags({"traffic": traffic, "seed": seed})
    gather_styles(settings)
    if map.lower() in SEEN_MAPS:
        raise InputError(f"--map '{map}' is one on which the classifier is trained. Name another.")
    check_vehicle_capacity(load_map(map), settings.model_copy(update={"vehicles": recognition.VEHICLES}))
    options = StudyOptions(seed, quick, worker_count(workers), overwrite, map=map)
    files = {str(path) if len({each.stem for each in pairs}) < len(pairs) else path.stem: [path] for path in pairs}
    sets = {
        name: [pair for path in paths for pair in read_recordings(path, column)]
        for name, paths in (files or shared_recordings()).items()
    }
    notes = ["No recordings were given or found, so car following is not compared."] * (not sets)
    if sets and not LIBSUMO.is_installed:
        notes.append(str(missing_extra("SUMO is left out: it", "bench")))

    def measure(options: StudyOptions) -> StudyResult:
        warm_up_aloud()
        following = [_following(name, stem, sets[name], settings, options) for name, stem in _stems(sets).items()]
        others = {"between_recordings": _between_sets(sets)} if len(sets) > 1 else {}
        others |= {"crash_types": _crash_types(settings, options), "styles": _recognition(options)}
        results = {"traffic": traffic, "notes": notes, "following": {each.title: each.results for each in following}}
        results |= {name: part.results for name, part in others.items()}
        return StudyResult(results, parts=[*following, *others.values()])

    def write_report(result: StudyResult, folder: Path) -> None:
        plots = [name for part in result.parts for name in part.plots]
        images = {name: base64.b64encode((folder / name).read_bytes()).decode() for name in plots}
        flags = {"traffic": traffic, "map": map, "seed": seed, "quick": quick}
        context = {"sections": result.parts, "images": images, "notes": notes, "flags": flags}
        write_page(folder / REPORT_FILE, "hdsim_evaluation.report", "realism.html", context)

    saved = run_and_save("realism", measure, options, out, write_report=write_report)
    return saved._replace(document=saved.document | {"report": str(saved.folder / REPORT_FILE)})
