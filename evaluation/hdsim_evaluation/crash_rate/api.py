"""`estimate`: a stack's crashes per million km, by importance sampling of other drivers' lapses."""

import math
import os
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from hdsim.errors import InputError
from hdsim.io.files import write_json
from hdsim.stack.errors import StackError
from hdsim.stack.loading import refuse_during_import
from hdsim.stack.source_digests import stack_digests
from hdsim_evaluation.campaign.plan import check_episodes, route_digests
from hdsim_evaluation.crash_rate import importance_sampling
from hdsim_evaluation.crash_rate.importance_sampling import Branch, BranchableEpisode, Tally, crash_rate
from hdsim_evaluation.executors.executor import DiedInStack
from hdsim_evaluation.executors.parallel_map import call_all, in_order, worker_count
from hdsim_evaluation.findings import make_findings
from hdsim_evaluation.resuming import Journal, claim_folder, inputs_of, journal_in
from hdsim_evaluation.verdicts import VERDICTS
from hdsim_scenarios.api import Routes, route_choice
from hdsim_scenarios.base import refuse_scenario_flags
from hdsim_sim.console import progress_bar
from hdsim_sim.episode import simulate
from hdsim_sim.flags import flag_values, settings_from_flags
from hdsim_sim.own_files import remove_own
from hdsim_sim.results_folder import EPISODE_FILES, MAPS_FOLDER, REPORT_FILE
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.warm_up import warm_up_aloud
from hdsim_sim.written_styles.style_set import gather_styles
from hdsim_viewer.page.episode_page import write_episode_report

FORMAT = 1
ESTIMATE_FILE, CRASHES_FOLDER = "estimate.json", "crashes"
DEFAULT_KM, MOST_KM, DEFAULT_ROUTES = 500.0, 1e6, 64
TARGET_WEIGHT = 1e-4
MOST_JUDGED = 24
TRUSTED = 20.0  # the least effective sample size that gives no warning
SAVE_EVERY = 10.0  # s of wall time

_CRASH_FILES = [f"{CRASHES_FOLDER}/[0-9][0-9]/{name}" for name in (*EPISODE_FILES, REPORT_FILE)]


def plan_episodes(settings: EpisodeSettings, routes: Routes, km: float) -> tuple[list[EpisodeSpec], dict[str, str]]:
    """Episodes that add up to `km` if all are completed, and digests of their maps, routes and styles."""
    choice = route_choice(settings, routes)
    check_episodes(settings, choice.maps, [settings.traffic])
    chosen = choice.routes()
    style_set, count = gather_styles(settings), math.ceil(1000.0 * km / np.mean([route.length for _, route in chosen]))
    seeds = np.random.SeedSequence(settings.seed).generate_state(count, np.uint64) >> np.uint64(2)
    specs = [
        EpisodeSpec(settings.model_copy(update={"map": source, "seed": seed}), route, style_set=style_set)
        for number, seed in enumerate(seeds.tolist())
        for source, route in [chosen[number % len(chosen)]]
    ]
    return specs, route_digests(settings, chosen) | {"styles": style_set.digest}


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
    refuse_scenario_flags(flags)
    settings = settings_from_flags(flags | {"stack": stack, "traffic": traffic})
    warm_up_aloud()
    specs, digests = plan_episodes(settings, routes, km)
    routes = routes if isinstance(routes, int) else str(routes)
    shown = flag_values(settings) | {"routes": routes, "km": km, "plain": plain}
    inputs = inputs_of([], stack_digests(str(settings.stack), settings.stack_args)) | {"map, route or style": digests}
    with (
        claim_folder(out, "estimate", overwrite, _CRASH_FILES, [ESTIMATE_FILE]) as folder,
        journal_in(folder, shown, overwrite, inputs, [ESTIMATE_FILE], "estimate") as journal,
    ):
        remove_own(folder, _CRASH_FILES)
        try:
            tallies = _tally_all(journal, specs, None if plain else TARGET_WEIGHT, workers)
            crashes = _judge_some(folder, specs, tallies, workers)
        except StackError as error:
            raise InputError(f"The stack failed, so no rate can be given. {error}") from None
        except DiedInStack as death:
            raise InputError(f"The stack failed, so no rate can be given. {death.fault}") from None
        document = {"format": FORMAT, "flags": shown, **_conclusions(tallies, crashes, plain)}
        write_json(folder / ESTIMATE_FILE, document)
        journal.discard()
    return document | {"folder": str(folder)}


def _tally_all(
    journal: Journal, specs: Sequence[EpisodeSpec], target_weight: float | None, workers: int
) -> list[Tally]:
    """Tally every episode. A journal part holds some seconds of work, and is named after its first episode's number."""
    tallies: list[Tally] = []
    while f"part-{len(tallies)}" in journal:
        tallies += map(TypeAdapter(Tally).validate_python, journal.read(f"part-{len(tallies)}"))
    saved, saved_at = len(tallies), time.monotonic()
    results = in_order(importance_sampling.tally_episode, ((spec, target_weight) for spec in specs[saved:]), workers)
    try:
        with closing(results), progress_bar() as bar:
            for tally in bar.track(results, len(specs), saved, description="Episodes"):
                tallies.append(tally)
                if time.monotonic() - saved_at > SAVE_EVERY:
                    journal.write(f"part-{saved}", tallies[saved:])
                    saved, saved_at = len(tallies), time.monotonic()
    finally:
        if tallies[saved:]:
            journal.write(f"part-{saved}", tallies[saved:])
    return tallies


def _judge(spec: EpisodeSpec, branch: Branch | None, folder: Path) -> dict[str, Any] | None:
    """Save the crash as an ordinary episode. None if it does not recur, as with a stack that is not deterministic."""
    episode = BranchableEpisode(spec)
    importance_sampling.play_branch(episode, branch) if branch else episode.whole(False)
    played = episode.simulation
    scripted = EpisodeSpec(spec.settings, spec.route, tuple(played.timeline), played.programs)
    record = simulate(scripted.with_settings(duration=(played.tick + 1) * spec.settings.dt))
    failures = make_findings(record)["failures"]
    record.save(folder, folder.parent / MAPS_FOLDER)
    write_episode_report(record, folder)
    return dict(failures[0]) if failures else None


def _judge_some(
    folder: Path, specs: Sequence[EpisodeSpec], tallies: Sequence[Tally], workers: int
) -> list[dict[str, Any]]:
    """Judge a sample of the crashes, drawn by weight, so that each draw stands for the same share of the rate."""
    hits = [(spec, hit) for spec, tally in zip(specs, tallies, strict=True) for hit in tally.hits]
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
    rate, value, km = crash_rate(tallies), importance_sampling.efficiency(tallies), sum(tally.km for tally in tallies)
    judged, rates = sum(crash["draws"] for crash in crashes), {"all": rate._asdict()}
    for verdict in VERDICTS:
        count = sum(crash["draws"] for crash in crashes if crash["verdict"] == verdict)
        rates[verdict] = importance_sampling.part_of(rate, count, judged)._asdict()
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
