"""Study: whether a search exposes planted bugs, by a case that the faulty planner fails and the sound one passes."""

import io
from collections.abc import Sequence
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any, NamedTuple, cast

from hdsim.errors import InputError, suggest
from hdsim.roads.load import load_map
from hdsim_evaluation import campaign_file
from hdsim_evaluation.api import stress
from hdsim_evaluation.cases.choosing import worth_a_case
from hdsim_evaluation.cases.shrinking import shrink
from hdsim_evaluation.report.outcomes import case_outcome
from hdsim_sim.episode import check_settings, simulate
from hdsim_sim.own_files import remove_own
from hdsim_sim.record import EpisodeRecord
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_validation.planted.faulty import BUGS, SETS, Faulty, faulty_settings, sound_settings
from hdsim_validation.runner import Row, Rows, StudyOptions, StudyResult, Target, mostly, never

BUDGET, QUICK_BUDGET = 150, 12
MAPS = ("town", "grid")
METHODS = ("evolve", "random")
HARMLESS, LATER, REPEATED = "harmless", "later", "repeated"
REPEATED_BUGS, SEEDS = ("late_cut_in", "forgets_hidden", "oncoming_speed"), 5
LATER_SHARE, SEED_SHARE = 0.9, 0.8  # that must be exposed: of the later bugs; of a repeated bug's seeds
QUICK_BUGS = "weak_brake,no_brake_lights"


class Search(NamedTuple):
    bug: str
    source: str  # of the map
    method: str
    seed: int


def chosen_bugs(given: str | None) -> dict[str, int]:
    """The bugs that --bugs names, each with its number of seeds."""
    sets = {name: dict.fromkeys(bugs, 1) for name, bugs in SETS.items()}
    sets[REPEATED] = dict.fromkeys(REPEATED_BUGS, SEEDS)
    known, chosen = sets | {name: {name: 1} for name in BUGS}, dict[str, int]()
    for name in sets if given is None else map(str.strip, given.lower().split(",")):
        if name not in known:
            raise InputError(f"--bugs '{name}' is neither a bug nor a set of them. {suggest(name, known)}")
        chosen |= {bug: max(seeds, chosen.get(bug, 1)) for bug, seeds in known[name].items()}
    return chosen


def _stress(*scenarios: Path, stack: Row, out: Path, **flags: Any) -> Sequence[campaign_file.Row]:
    flags |= {"stack": stack["stack"], "stack_arg": stack["stack_args"], "stack_process": False}
    result = stress(*scenarios, explain="none", record=False, workers=1, out=out, overwrite=True, **flags)
    return cast(list[campaign_file.Row], result.episodes)


def collides(stack: Row, episode: EpisodeRecord) -> bool:
    """Whether another stack crashes in the very same encounter."""
    spec = EpisodeSpec(episode.settings, episode.route, tuple(episode.timeline), episode.programs)
    return simulate(spec.with_settings(**stack, record=False), review=False).summary["status"] == "collided"


def tells_apart(case: Path, faulty: Row, sound: Row, out: Path) -> bool:
    """Whether the sound stack meets the case's hazard and passes, and the faulty one crashes."""
    (passing,) = _stress(case, stack=sound, out=out / "sound")
    if not passing["encountered"] or case_outcome(passing) != "passed":
        return False
    return bool(_stress(case, stack=faulty, out=out / "faulty")[0]["failures"])


def _first_exposure(search: Search, budget: int, folder: Path) -> Row:
    """Search, and go through the failures that `hdsim shrink` would choose, the earliest first."""
    faulty, sound = faulty_settings(search.bug), sound_settings(BUGS[search.bug].planner)
    flags = {"map": search.source, "seed": search.seed, "search": search.method, "budget": budget}
    rows = _stress(stack=faulty, out=(found := folder / "search"), **flags)
    remove_own(folder, ["cases/*.yaml"])  # `shrink` would keep those of an earlier run
    numbers = {row["path"]: number for number, row in enumerate(rows, 1)}
    chosen = sorted(worth_a_case(rows), key=lambda each: numbers[each.episode["path"]])
    facts = {"failures": sum(len(row["failures"]) for row in rows), "chosen": len(chosen)}
    for each in chosen:
        path, failure = each.episode["path"], each.details
        # Skipping saves time, and can only lose an exposure. So nothing is skipped where none is to be found.
        if search.bug not in SETS[HARMLESS] and collides(sound, SavedEpisode(found / path)):
            continue
        (case,) = shrink(found, failure=[failure["id"]], workers=1, out=folder / "cases")["cases"]
        if case["file"] and tells_apart(Path(case["file"]), faulty, sound, folder):
            about = {"case": Path(case["file"]).name, "type": failure["type"], "group": each.group}
            return facts | {"episode": numbers[path]} | about
    return facts | {"episode": None}


def run_search(options: StudyOptions, search: Search) -> Row:
    road_map, budget = load_map(search.source), QUICK_BUDGET if options.quick else BUDGET
    name = f"{search.bug}-{road_map.name}-{road_map.digest[:6]}-{search.method}-{search.seed}"
    about = {"bug": search.bug, "map": road_map.name, "method": search.method, "seed": search.seed, "folder": name}
    with redirect_stderr(io.StringIO()):  # the progress bars of several searches would overwrite each other
        return about | dict(options.once(name, lambda: _first_exposure(search, budget, options.folder / name)))


def summarise(runs: Sequence[Row]) -> tuple[list[Rows], list[Target]]:
    """The episode that exposed each bug, by map and method; and the share of each set that its first seed exposed."""
    columns = list(dict.fromkeys((run["map"], run["method"]) for run in runs))
    headings = [f"{method} on {name}" for name, method in columns]
    episodes: dict[str, dict[tuple[str, str], list[int | None]]] = {}
    for run in runs:
        episodes.setdefault(run["bug"], {}).setdefault((run["map"], run["method"]), []).append(run["episode"])
    by_bug, by_set, targets = [["Bug", "Stage", "Planner", *headings]], [["Exposed", *headings]], list[Target]()
    for bug, found in episodes.items():
        cells = (" ".join(str(number or "-") for number in found[column]) for column in columns)
        by_bug.append([bug, BUGS[bug].stage, BUGS[bug].planner, *cells])
        for (name, method), seeds in found.items():
            if method == METHODS[0] and len(seeds) > 1:
                claim = f"{bug} is exposed on {name} on four seeds in five"
                targets.append(mostly(claim, [number is not None for number in seeds], SEED_SHARE))
    for title, members in SETS.items():
        if not (bugs := [bug for bug in members if bug in episodes]):
            continue
        exposed = {column: [episodes[bug][column][0] is not None for bug in bugs] for column in columns}
        by_set.append([title, *(f"{sum(exposed[column])} of {len(bugs)}" for column in columns)])
        if title == HARMLESS:
            targets.append(never("harmless change is exposed", sum(map(sum, exposed.values()))))
        for name, method in columns:
            if title == LATER and method == METHODS[0] and len(bugs) == len(members):
                claim = f"{LATER_SHARE:.0%} of the later bugs are exposed on {name}"
                targets.append(mostly(claim, exposed[name, method], LATER_SHARE))
    return [by_bug, by_set], targets


def run(options: StudyOptions) -> StudyResult:
    bugs = chosen_bugs(QUICK_BUGS if options.quick and options.bugs is None else options.bugs)
    sources = list(map(str, options.map_files())) or MAPS[: 1 if options.quick else None]
    for source in sources:
        check_settings(EpisodeSettings(map=source, vehicles=1))
    for bug in bugs:
        Faulty(bug)  # refuses a planner that is not here
    searches = [
        Search(bug, source, method, seed)
        for bug, count in bugs.items()
        for source in sources
        for method in METHODS
        for seed in options.seeds(count, quick=min(count, 2))
    ]
    runs = options.call_all("Searching", run_search, ((options, search) for search in searches))
    about = f"The numbers are episodes, of {QUICK_BUDGET if options.quick else BUDGET}: one for each seed."
    return StudyResult({"runs": runs}, *summarise(runs), about=about)
