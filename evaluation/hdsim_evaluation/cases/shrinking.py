"""`shrink`: saves failures of a campaign or of an episode as cases, in a folder that also holds their maps."""

import os
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, cast

from hdsim.errors import InputError, suggest
from hdsim.io.files import write_text
from hdsim.recording.documents import Failure
from hdsim.recording.files import SUMMARY_FILE
from hdsim.roads.road_map import RoadMap
from hdsim.routes.route import Route
from hdsim.secrets import concealed
from hdsim.stack.errors import StackError
from hdsim_evaluation.campaign_file import campaign_folder, collisions, failure_ids, read_campaign
from hdsim_evaluation.cases.choosing import worth_a_case
from hdsim_evaluation.cases.shrinker import Shrinker
from hdsim_evaluation.executors.parallel_map import call_all, worker_count
from hdsim_evaluation.mechanisms.groups import group_by_type
from hdsim_evaluation.regression.other_stack import OtherStack
from hdsim_evaluation.report.incidents import Collision, failure_groups
from hdsim_evaluation.verdicts.verdict import judge_collisions
from hdsim_scenarios.format.concrete_schema import ConcreteFile
from hdsim_scenarios.format.writer import SUFFIX
from hdsim_scenarios.format.yaml_reader import checked, read_document
from hdsim_sim.results_folder import CAMPAIGN_FILE, MAPS_FOLDER, results_folder
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.settings import EMBEDDED, SCRIPT
from hdsim_sim.user_stack import close_stack, live_stack
from hdsim_sim.warm_up import warm_up_aloud

FORMAT = 1


class ChosenFailure(NamedTuple):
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
    """Save failures of a campaign or an episode as cases. Those already in `out` are kept, so a call resumes."""
    chosen = _choose(campaign_folder(source), [failure] if isinstance(failure, str) else failure, every)
    workers, stack = worker_count(workers), concealed(stack)
    with results_folder(out, "cases") as folder:
        if any((folder / name).exists() for name in (CAMPAIGN_FILE, SUMMARY_FILE)):
            raise InputError(f"--out '{folder}' holds results. Cases need a folder of their own.")
        warm_up_aloud()
        try:
            cases = call_all("Shrinking", _shrink_one, ((each, folder, stack) for each in chosen), workers)
        finally:
            close_stack()
    return {"format": FORMAT, "folder": str(folder), "cases": cases}


def _failures_of(episode: SavedEpisode) -> list[Failure]:
    return episode.findings["failures"] if episode.findings else cast(list[Failure], judge_collisions(episode))


def _in_an_episode(source: Path) -> list[ChosenFailure]:
    episode, campaign, rows = SavedEpisode(source), source.resolve().parent.parent, []
    if (campaign / CAMPAIGN_FILE).exists():
        rows = [row for row in read_campaign(campaign)["episodes"] if campaign / row["path"] == source.resolve()]
    key = rows[0]["key"] if rows else episode.summary.get("trace_hash", "")
    if not (ids := failure_ids(episode.summary, _failures_of(episode), key)):
        raise InputError(f"'{source}' has no collision of the stack, so there is nothing to shrink.")
    return [ChosenFailure(name, source, number) for number, name in enumerate(ids)]


def _choose(source: Path, ids: Sequence[str], every: bool) -> list[ChosenFailure]:
    """The failures named, or all of an episode's. Of a campaign's, a few of each group."""

    def located(each: Collision) -> ChosenFailure:
        row = each.episode
        return ChosenFailure(each.details["id"], source / row["path"], row["failures"].index(each.details))

    if (source / SUMMARY_FILE).exists():
        found = usual = _in_an_episode(source)
    else:
        rows = list(filter(collisions, read_campaign(source)["episodes"]))
        found = [located(each) for group in failure_groups(rows) for each in group]
        usual = list(map(located, worth_a_case(rows)))
    by_id = {chosen.id.lower(): chosen for chosen in found}
    for name in ids:
        if name.strip().lower() not in by_id:
            raise InputError(f"--failure '{name}' is not among those of '{source}'. {suggest(name, list(by_id)[:20])}")
    return list(dict.fromkeys(by_id[name.strip().lower()] for name in ids)) or (found if every else usual)


def _shrink_one(chosen: ChosenFailure, folder: Path, stack: str | None) -> dict[str, Any]:
    episode = SavedEpisode(chosen.episode)
    if episode.settings.backend != EMBEDDED:
        raise InputError(f"'{episode.folder}' ran in CARLA, which cannot be rerun exactly, so it cannot be shrunk.")
    if (stack := stack or episode.settings.stack) == SCRIPT:
        raise InputError(
            f"'{episode.folder}' ran with --stack {SCRIPT}, and a case is for a stack. Name one with --stack."
        )
    if chosen.number >= len(failures := _failures_of(episode)):
        raise InputError(f"'{episode.folder}' lacks the failure {chosen.id}, which its campaign lists.")
    failure = failures[chosen.number]
    path, case = _file_for(failure, chosen.id, folder)
    other, note = _other_stack(episode, failure)
    if case is None:
        settings = episode.settings.model_copy(update={"map": _stored_map(episode.road_map, folder), "stack": stack})
        case, text = Shrinker(episode, failure, chosen.id, settings, folder, other).shrink()
        write_text(path, text)
    failed, tries = case.hazard.failed_in or (1, 1)
    return {
        "failure": chosen.id,
        "group": failure.get("group") or group_by_type({"to_fix": failure["verdict"] != "unavoidable", **failure}),
        "type": failure["type"],
        "verdict": failure["verdict"],
        "file": str(path),
        "actors": len(case.actors) + 1,
        "seconds": case.duration,
        "scripted": any(action.drive or action.follow for action in case.actors[case.hazard.actor].do),
        "failed": failed,
        "tries": tries,
        "note": note,
    }


def _other_stack(episode: SavedEpisode, failure: Failure) -> tuple[OtherStack | None, str | None]:
    """The stack that passed where this failure is a regression, or why it cannot be tried on the case."""
    if not (failure.get("regression") and episode.findings and (against := episode.findings.get("against"))):
        return None, None
    other = OtherStack(against["stack"], against["stack_args"])
    try:
        with other.driving():
            live_stack(other.in_place_of(episode.settings), episode.road_map, cast(Route, episode.route))
    except (InputError, StackError) as error:
        return None, f"The other stack was not tried on the cases. {error}"
    return other, None


def _file_for(failure: Failure, name: str, folder: Path) -> tuple[Path, ConcreteFile | None]:
    """The case's path, and the case if it is there. Another stack may have hit somebody else under the same id."""
    stem = f"{failure['type']}-{name}"
    for path in sorted(folder.glob(f"*{stem}*{SUFFIX}")):
        document = read_document(path)
        if (case := checked(ConcreteFile, document.content, document)).hazard.actor == failure["other"]:
            return path, case
    stem = "-".join(filter(None, [failure.get("group"), stem]))
    paths = (folder / f"{stem}{f'-{number}' * (number > 1)}{SUFFIX}" for number in count(1))
    return next(path for path in paths if not path.exists()), None


def _stored_map(road_map: RoadMap, folder: Path) -> str:
    """The map's file within the folder. Even a built-in map is kept, as its lanes may be renumbered one day."""
    name = f"{MAPS_FOLDER}/{road_map.digest[:16]}/{Path(road_map.name).name.replace(':', '_')}.xodr"
    if not (folder / name).exists():
        write_text(folder / name, road_map.opendrive)
    return name
