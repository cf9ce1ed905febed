"""`hdsim estimate`"""

import math
import os
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from hdsim.errors import InputError
from hdsim.io.files import write_json
from hdsim.stack.errors import StackError
from hdsim.stack.loading import refuse_during_import
from hdsim.stack.source_digests import changed_file, stack_digests
from hdsim_evaluation.campaign.plan import check_episodes, digest, route_digests
from hdsim_evaluation.crash_rate.importance_sampling import (
    Branch,
    BranchableEpisode,
    Hit,
    Tally,
    play_branch,
    tally_trip,
)
from hdsim_evaluation.crash_rate.rates import crash_rate, part_of, worth
from hdsim_evaluation.executors.executor import DiedInStack
from hdsim_evaluation.executors.parallel_map import call_all, in_order, worker_count
from hdsim_evaluation.findings import make_findings
from hdsim_evaluation.resuming import STACK_FILES, document_or_none, other_unfinished, refuse_finished, resumable
from hdsim_evaluation.verdicts import VERDICTS
from hdsim_scenarios.api import Routes, route_choice
from hdsim_sim.console import progress_bar, say
from hdsim_sim.episode import simulate
from hdsim_sim.flags import flag_values, settings_from_flags
from hdsim_sim.own_files import refuse_foreign, remove_own
from hdsim_sim.results_folder import EPISODE_FILES, MAPS_FOLDER, REPORT_FILE, results_folder
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.user_stack import close_stack
from hdsim_sim.warm_up import warm_up_aloud
from hdsim_sim.written_styles.style_set import gather_styles
from hdsim_viewer.page.episode_page import write_episode_report

FORMAT = 1
ESTIMATE_FILE, PROGRESS_FILE, CRASHES_FOLDER = "estimate.json", "progress.json", "crashes"
DEFAULT_KM, MOST_KM, DEFAULT_ROUTES = 500.0, 1e6, 64
GRAIN = 1e-4
MOST_JUDGED = 24
TRUSTED = 20.0  # effective crashes
SAVE_EVERY = 10.0  # s of wall time

_CRASH_FILES = [f"{CRASHES_FOLDER}/[0-9][0-9]/{name}" for name in (*EPISODE_FILES, REPORT_FILE)]


def plan_trips(settings: EpisodeSettings, routes: Routes, km: float) -> tuple[list[EpisodeSpec], dict[str, str]]:
    """As many as add up to `km` if all are completed, and digests of what they were made from."""
    choice = route_choice(settings, routes)
    check_episodes(settings, choice.maps, [settings.traffic])
    chosen = choice.routes()
    style_set, count = gather_styles(settings), math.ceil(1000.0 * km / np.mean([route.length for _, route in chosen]))
    seeds = np.random.SeedSequence(settings.seed).generate_state(count, np.uint64) >> np.uint64(2)
    trips = [
        EpisodeSpec(settings.model_copy(update={"map": source, "seed": seed}), route, style_set=style_set)
        for number, seed in enumerate(seeds.tolist())
        for source, route in [chosen[number % len(chosen)]]
    ]
    return trips, route_digests(settings, chosen) | {"styles": style_set.digest}


def estimate(
    *,
    stack: Any = "basic",
    traffic: str = "everyday",
    routes: Routes = DEFAULT_ROUTES,
    km: float = DEFAULT_KM,
    plain: bool = False,
    workers: int | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    **flags: Any,
) -> dict[str, Any]:
    """Returns the content of estimate.json, and the folder. The same call finishes an estimate that was stopped."""
    refuse_during_import()
    if not (isinstance(km, int | float) and 0.0 < km <= MOST_KM):
        raise InputError(f"--km {km!r}: should be a number above 0, up to {MOST_KM:,.0f}.")
    workers = worker_count(workers)
    settings = settings_from_flags(flags | {"stack": stack, "traffic": traffic})
    warm_up_aloud()
    trips, digests = plan_trips(settings, routes, km)
    shown = flag_values(settings) | {
        "routes": routes if isinstance(routes, int) else str(routes),
        "km": km,
        "plain": plain,
    }
    with results_folder(out, "estimate") as folder, resumable(folder):
        refuse_finished(folder, [ESTIMATE_FILE], overwrite)
        refuse_foreign(folder, [PROGRESS_FILE, *_CRASH_FILES])
        key = {"key": digest([shown, digests]), STACK_FILES: stack_digests(str(settings.stack), settings.stack_args)}
        try:
            tallies = _tally_all(folder, trips, None if plain else GRAIN, key, workers, overwrite)
            crashes = _judge_some(folder, trips, tallies, workers)
        except StackError as error:
            raise InputError(f"The stack failed, so no rate can be given. {error}") from None
        except DiedInStack as death:
            raise InputError(f"The stack failed, so no rate can be given. {death.fault}") from None
        finally:
            close_stack()
        document = {"format": FORMAT, "flags": shown, **_conclusions(tallies, crashes, plain)}
        write_json(folder / ESTIMATE_FILE, document)
        (folder / PROGRESS_FILE).unlink()
    return document | {"folder": str(folder)}


def _read_progress(path: Path, key: dict[str, Any]) -> list[Tally]:
    if (saved := document_or_none(path)) is None:
        return []
    if saved.get("key") != key["key"]:
        raise other_unfinished(path.parent, "estimate", "other flags or files")
    if changed := changed_file(saved.get(STACK_FILES, {}), key[STACK_FILES]):
        raise other_unfinished(path.parent, "estimate", f"other flags or files: {changed!r} has changed")
    say(f"Resuming: {len(saved['tallies'])} episodes are already done.")
    return [
        Tally(*row[:-1], hits=[Hit(weight, branch and Branch(*branch)) for weight, branch in row[-1]])  # type: ignore[misc]
        for row in saved["tallies"]
    ]


def _tally_all(
    folder: Path, trips: Sequence[EpisodeSpec], grain: float | None, key: dict[str, Any], workers: int, afresh: bool
) -> list[Tally]:
    tallies, saved_at = [] if afresh else _read_progress(folder / PROGRESS_FILE, key), time.monotonic()
    remove_own(folder, [ESTIMATE_FILE, *_CRASH_FILES])
    results = in_order(tally_trip, ((trip, grain) for trip in trips[len(tallies) :]), workers)
    try:
        with closing(results), progress_bar() as bar:
            task = bar.add_task("Episodes", total=len(trips), completed=len(tallies))
            for tally in results:
                tallies.append(tally)
                bar.advance(task)
                if time.monotonic() - saved_at > SAVE_EVERY:
                    write_json(folder / PROGRESS_FILE, {"format": FORMAT, "tallies": tallies, **key})
                    saved_at = time.monotonic()
    finally:
        write_json(folder / PROGRESS_FILE, {"format": FORMAT, "tallies": tallies, **key})
    return tallies


def _judge(trip: EpisodeSpec, branch: Branch | None, folder: Path) -> dict[str, Any] | None:
    """Save it as an ordinary episode. None if it does not happen again, as with a stack that is not deterministic."""
    drive = BranchableEpisode(trip)
    play_branch(drive, branch) if branch else drive.whole(False)
    played = drive.simulation
    spec = EpisodeSpec(trip.settings, trip.route, tuple(played.timeline), played.programs)
    record = simulate(spec.with_settings(duration=(played.tick + 1) * trip.settings.dt))
    failures = make_findings(record)["failures"]
    record.save(folder, folder.parent / MAPS_FOLDER)
    write_episode_report(record, folder)
    return dict(failures[0]) if failures else None


def _judge_some(
    folder: Path, trips: Sequence[EpisodeSpec], tallies: Sequence[Tally], workers: int
) -> list[dict[str, Any]]:
    """Crashes are drawn in proportion to their weights, so each draw stands for the same share of the rate."""
    hits = [(trip, hit) for trip, tally in zip(trips, tallies, strict=True) for hit in tally.hits]
    if not hits:
        return []
    edges, count = np.cumsum([hit.weight for _, hit in hits]), min(len(hits), MOST_JUDGED)
    draws = Counter(np.searchsorted(edges, (np.arange(count) + 0.5) * edges[-1] / count).tolist())
    paths = [f"{CRASHES_FOLDER}/{number:02d}" for number in range(len(draws))]
    calls = [(hits[drawn][0], hits[drawn][1].branch, folder / path) for drawn, path in zip(draws, paths, strict=True)]
    failures = call_all("Verdicts", _judge, calls, workers)
    return [
        {
            "path": path,
            "draws": times,
            **{name: failure[name] for name in ("verdict", "type", "other_style", "closing_speed")},
        }
        for path, times, failure in zip(paths, draws.values(), failures, strict=True)
        if failure
    ]


def _conclusions(tallies: Sequence[Tally], crashes: Sequence[dict[str, Any]], plain: bool) -> dict[str, Any]:
    rate, value, km = crash_rate(tallies), worth(tallies), sum(tally.km for tally in tallies)
    judged, rates = sum(crash["draws"] for crash in crashes), {"all": rate._asdict()}
    for verdict in VERDICTS:
        count = sum(crash["draws"] for crash in crashes if crash["verdict"] == verdict)
        rates[verdict] = part_of(rate, count, judged)._asdict()
    notes = []
    if value.effective_crashes < TRUSTED:
        notes.append(
            f"The effective sample size is {value.effective_crashes:.1f}, which is too small to trust: "
            f"{TRUSTED:g} or more is needed. Raise --km."
        )
    if not plain:
        unowned = [tally._replace(hits=[hit for hit in tally.hits if hit.branch is None]) for tally in tallies]
        notes.append(
            "Crashes that follow no lapse are not made more frequent. "
            f"{sum(len(each.hits) for each in unowned)} happened in {km:,.0f} km, "
            f"so up to {crash_rate(unowned).high:,.0f} of them per million km cannot be ruled out."
        )
    return {
        "per_million_km": rates,
        "effective_sample_size": value.effective_crashes,
        "gain": value.gain,
        "episodes": len(tallies),
        "km": km,
        "simulated_km": sum(tally.simulated_km for tally in tallies),
        "branches": sum(tally.branches for tally in tallies),
        "crashes_seen": sum(len(tally.hits) for tally in tallies),
        "crashes": list(crashes),
        "notes": notes,
    }
