"""Study: whether normal traffic is free of collisions, run lights, deadlocks and other faults on every map."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

from hdsim.recording.files import TRAJECTORIES_FILE
from hdsim_evaluation.executors.parallel_map import in_order
from hdsim_sim.console import progress_bar
from hdsim_sim.episode import simulate
from hdsim_sim.results_folder import EPISODES_FOLDER, clear_episode
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_validation.runner import Rows, StudyOptions, StudyResult, Target, never, vehicles_for, with_room_for
from hdsim_validation.studies.traffic.checker import FAULTS, check_episode

KM = 10_000.0
SECONDS = 300.0  # of each episode
DENSITIES = {"light": (0.05, 75), "heavy": (0.2, 300)}  # share of the spawn points, and the most vehicles
FLEETS = ("car", "urban")
VEHICLES_PER_PEDESTRIAN, VEHICLES_PER_PARKED = 3, 10  # in urban episodes
LEAST_ROUND_KM = 1.0  # traffic that covers less on all maps together would never finish
FAULTS_PRINTED = 20


def episode_settings(source: str, density: str, fleet: str, seed: int) -> EpisodeSettings:
    vehicles = vehicles_for(source, *DENSITIES[density])
    settings = EpisodeSettings(map=source, vehicles=vehicles, fleet=fleet, duration=SECONDS, seed=seed)
    others = {"pedestrians": vehicles // VEHICLES_PER_PEDESTRIAN, "parked": vehicles // VEHICLES_PER_PARKED}
    return with_room_for(settings, **others) if fleet == "urban" else settings


def run_and_check(source: str, density: str, fleet: str, seed: int, folder: Path, path: str) -> dict[str, Any]:
    """Run an episode and check it for faults. It is saved under `folder / path` only if it has one."""
    settings = episode_settings(source, density, fleet, seed)
    record = simulate(EpisodeSpec(settings))
    summary, checked = record.summary, check_episode(record)
    if checked.faults:
        record.save(folder / path)
    return {
        "map": source,
        "name": summary["map"]["name"],
        "density": density,
        "fleet": fleet,
        "seed": seed,
        "vehicles": settings.vehicles,
        "mean_speed": summary["mean_speed"],
        "path": path if checked.faults else None,
        **asdict(checked),
    }


def _calls(sources: list[str], options: StudyOptions) -> Iterator[tuple[Any, ...]]:
    """Endless arguments for `run_and_check`: every map at each density, in rounds. The fleets take turns."""
    numbers, folder = count(), options.folder.resolve()
    for round_ in count():
        for place, source in enumerate(sources):
            for turn, density in enumerate(DENSITIES, round_ + place):
                number = next(numbers)
                path = f"{EPISODES_FOLDER}/{number:04d}"
                yield source, density, FLEETS[turn % 2], options.seeds(number + 1)[-1], folder, path


def _remove_episodes(folder: Path, kept: set[str]) -> None:
    for episode in folder.glob(f"{EPISODES_FOLDER}/[0-9][0-9][0-9][0-9]*"):
        is_ours = episode.name.isdigit() and any(episode.glob(f"*{TRAJECTORIES_FILE}"))
        if is_ours and episode.relative_to(folder).as_posix() not in kept:
            clear_episode(episode)
    for emptied in (*folder.glob(f"{EPISODES_FOLDER}/*"), folder / EPISODES_FOLDER):
        with suppress(OSError):
            emptied.rmdir()


def run(options: StudyOptions) -> StudyResult:
    wanted, sources = options.wanted_km(KM), options.drivable_maps()
    _remove_episodes(options.folder, set())
    episodes, km, round_ = [], 0.0, len(sources) * len(DENSITIES)
    with (
        progress_bar("{task.percentage:.0f}%") as progress,
        closing(in_order(run_and_check, _calls(sources, options), options.workers)) as results,
    ):
        task = progress.add_task("Driving", total=1.0)
        for episode in results:
            episodes.append(episode)
            km += episode["km"]
            progress.update(task, completed=min(len(episodes) / round_, km / wanted if wanted else math.inf))
            if len(episodes) >= round_ and (km >= wanted or km < LEAST_ROUND_KM):
                break
    _remove_episodes(options.folder, {episode["path"] for episode in episodes})  # any that were still under way
    counts = Counter(fault["kind"] for episode in episodes for fault in episode["faults"])
    targets = [Target(f"vehicles cover {wanted:,.0f} km or more", f"{km:,.0f}", km >= wanted)] if wanted else []
    targets += [never(words, counts[kind]) for kind, words in FAULTS.items()]
    document = {"km": km, "faults": {kind: counts[kind] for kind in FAULTS}, "episodes": episodes}
    return StudyResult(document, [_table(episodes), *([_first_faults(episodes)] if counts else [])], targets)


def _table(episodes: list[dict[str, Any]]) -> Rows:
    groups: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for episode in episodes:
        groups.setdefault((episode["map"], episode["density"]), []).append(episode)
    kinds = (kind.replace("_", " ").capitalize() for kind in FAULTS)
    rows = [["Map", "Density", "Vehicles", "Fleets", "km", "m/s", *kinds]]
    for (_, density), group in groups.items():
        counts = Counter(fault["kind"] for episode in group for fault in episode["faults"])
        km, speed = (sum(episode[key] for episode in group) for key in ("km", "mean_speed"))
        fleets = ", ".join(sorted({episode["fleet"] for episode in group}))
        figures = [str(group[0]["vehicles"]), fleets, f"{km:,.0f}", f"{speed / len(group):.1f}"]
        rows.append([group[0]["name"], density, *figures, *(str(counts[kind] or "-") for kind in FAULTS)])
    return rows


def _first_faults(episodes: list[dict[str, Any]]) -> Rows:
    rows = [["Kept episode", "Map", "Fleet", "First fault", "t", "Actors", "x, y"]]
    for episode in [episode for episode in episodes if episode["faults"]][:FAULTS_PRINTED]:
        fault = episode["faults"][0]
        where = [f"{fault['t']:.1f}", ", ".join(map(str, fault["actors"])), f"{fault['x']:.1f}, {fault['y']:.1f}"]
        rows.append([episode["path"], episode["name"], episode["fleet"], fault["kind"], *where])
    return rows
