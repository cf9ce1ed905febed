"""`hdsim shrink`: from the failures of a campaign or an episode to a folder of cases."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hdsim.errors import InputError, suggest
from hdsim.io.files import write_text
from hdsim.recording.files import SUMMARY_FILE
from hdsim.roads.road_map import RoadMap
from hdsim.secrets.store import concealed
from hdsim_evaluation.campaign.document import campaign_folder, read_campaign
from hdsim_evaluation.campaign.outcomes import failure_id
from hdsim_evaluation.cases.shrinking import Shrinker
from hdsim_evaluation.executors.parallel_map import call_all, worker_count
from hdsim_evaluation.verdicts import VERDICTS
from hdsim_evaluation.verdicts.verdict import judge_collisions
from hdsim_scenarios.format.checking import checked
from hdsim_scenarios.format.concrete_schema import ConcreteFile
from hdsim_scenarios.format.files import SUFFIX, exact_content, write_scenario
from hdsim_scenarios.format.yaml_reader import read_document
from hdsim_sim.results_folder import CAMPAIGN_FILE, MAPS_FOLDER, results_folder
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.settings import EMBEDDED
from hdsim_sim.user_stack import close_stack
from hdsim_sim.warm_up import warm_up_aloud

FORMAT = 1


class Wanted(NamedTuple):
    id: str
    episode: Path
    number: int  # among the episode's failures


def shrink(
    source: str | os.PathLike[str],
    *,
    failure: Sequence[str] = (),
    every: bool = False,
    stack: str | None = None,
    workers: int | None = None,
    out: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """A case that is already in `out` is kept, so the same call finishes one that was stopped."""
    wanted = _choose(campaign_folder(source), [failure] if isinstance(failure, str) else failure, every)
    workers, stack = worker_count(workers), concealed(stack)
    with results_folder(out, "cases") as folder:
        if any((folder / name).exists() for name in (CAMPAIGN_FILE, SUMMARY_FILE)):
            raise InputError(f"--out '{folder}' holds results. Cases need a folder of their own.")
        warm_up_aloud()
        try:
            cases = call_all("Shrinking", _shrink_one, ((each, folder, stack) for each in wanted), workers)
        finally:
            close_stack()
    return {"format": FORMAT, "folder": str(folder), "cases": cases}


def _failures_of(episode: SavedEpisode) -> list[dict[str, Any]]:
    return [dict(each) for each in episode.findings["failures"]] if episode.findings else judge_collisions(episode)


def _choose(source: Path, ids: Sequence[str], every: bool) -> list[Wanted]:
    """Those named, or all of an episode's; of a campaign's, one of each distinct failure that is the stack's to fix."""
    if (source / SUMMARY_FILE).exists():
        episode, campaign, rows = SavedEpisode(source), source.resolve().parent.parent, []
        if (campaign / CAMPAIGN_FILE).exists():
            rows = [row for row in read_campaign(campaign).episodes if campaign / row.path == source.resolve()]
        key = rows[0].key if rows else episode.summary.get("trace_hash", "")
        found = usual = [
            Wanted(failure_id(key, number), source, number) for number in range(len(_failures_of(episode)))
        ]
        if not found:
            raise InputError(f"'{source}' has no collision of the stack, so there is nothing to shrink.")
    else:
        found, gravest = [], dict[tuple[Any, ...], tuple[tuple[int, float, bool], Wanted]]()
        for row in read_campaign(source).episodes:
            for number, each in enumerate(row.collisions):
                found.append(Wanted(each.id, source / row.path, number))
                if each.to_fix:
                    entry = (
                        (VERDICTS.index(each.verdict or "avoidable"), -(each.harm or 0.0), each.cause is None),
                        found[-1],
                    )
                    kind = row.map, each.type, each.place
                    gravest[kind] = min(gravest.get(kind, entry), entry, key=lambda pair: pair[0])
        usual = [wanted for _, wanted in gravest.values()]
    by_id = {wanted.id: wanted for wanted in found}
    for name in ids:
        if name.strip().lower() not in by_id:
            raise InputError(f"--failure '{name}' is not among those of '{source}'. {suggest(name, list(by_id)[:20])}")
    return list(dict.fromkeys(by_id[name.strip().lower()] for name in ids)) or (found if every else usual)


def _shrink_one(wanted: Wanted, folder: Path, stack: str | None) -> dict[str, Any]:
    episode = SavedEpisode(wanted.episode)
    if episode.settings.backend != EMBEDDED:
        raise InputError(f"'{episode.folder}' ran in CARLA, which cannot be rerun exactly, so it cannot be shrunk.")
    failure = _failures_of(episode)[wanted.number]
    path = folder / f"{failure['type']}-{wanted.id}{SUFFIX}"
    about = {"failure": wanted.id, "type": failure["type"], "verdict": failure["verdict"]}
    if not path.exists():
        settings = episode.settings
        own = {"map": str(_stored_map(episode.road_map, folder)), "stack": stack or settings.stack}
        shrunk = Shrinker(episode, failure, wanted.id, settings.model_copy(update=own)).shrink()
        if shrunk is None:
            return about | {"file": None, "actors": None, "seconds": None, "scripted": None}
        beside = Path(os.path.relpath(shrunk.case.map, folder)).as_posix()
        write_scenario(exact_content(shrunk.case.model_copy(update={"map": beside})), path)
    document = read_document(path)
    case = checked(ConcreteFile, document.content, document)
    scripted = any(deed.drive for deed in case.actors[case.hazard.actor].do)
    return about | {"file": str(path), "actors": len(case.actors) + 1, "seconds": case.duration, "scripted": scripted}


def _stored_map(road_map: RoadMap, folder: Path) -> Path:
    """Cases share it. Even a built-in map is kept, as its lanes may be numbered anew one day."""
    path = folder / MAPS_FOLDER / road_map.digest[:16] / f"{Path(road_map.name).name.replace(':', '_')}.xodr"
    if not path.exists():
        write_text(path, road_map.opendrive)
    return path
