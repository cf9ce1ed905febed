"""What a campaign's page takes from the episode folders: replays, maps and routes."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, repeat, zip_longest
from pathlib import Path
from typing import Any

from hdsim.errors import InputError
from hdsim.recording.episode import Episode
from hdsim.remote import ProcessDied
from hdsim.roads.load import load_map
from hdsim.roads.road_map import RoadMap
from hdsim_evaluation.executors.executor import Executor, Worker
from hdsim_evaluation.report.ranking import Failure, Group, NearMiss, Row
from hdsim_scenarios.report.clip import moment_clips
from hdsim_scenarios.report.gallery import Gallery, PackedClip, episode_commands, moment_entry, packed, path_argument
from hdsim_scenarios.report.moments import collision_moments
from hdsim_scenarios.report.overview import Overview, Pin, map_overview, name_place
from hdsim_scenarios.report.tracks import actor_name

MAX_REPLAYS = 1000  # of failures: one of each distinct failure, then a second of each, and so on
AHEAD = 8  # episodes for each worker

MARGINS = {  # name and unit
    "ttc": ("Time to collision", "s"),
    "pet": ("Post-encroachment", "s"),
    "clearance": ("Clearance", "m"),
    "braking": ("Braking", "m/s²"),
    "rss_margin": ("RSS margin", "m"),
}


def _cut_clips(episode: Episode, subjects: Sequence[Failure | NearMiss]) -> list[PackedClip]:
    """One for each subject, or none if the episode was not recorded."""
    if not episode.summary["settings"]["record"]:
        return []
    judged, _ = collision_moments(episode)  # only the episode's own findings hold the ghosts
    moments = [next((each for each in judged if each.is_about(one.details)), one.moment) for one in subjects]
    return list(map(packed, moment_clips(episode, moments)))


def _cut_from(folder: Path, subjects: Sequence[Failure | NearMiss]) -> list[PackedClip] | None:
    """None leaves the episode to the caller, which can say what is wrong with it."""
    with suppress(InputError):
        return _cut_clips(Episode(folder), subjects)
    return None


def _cut_by(folder: Path, subjects: Sequence[Failure | NearMiss], worker: Worker) -> list[PackedClip] | None:
    with suppress(ProcessDied):
        return worker.call(_cut_from, folder, subjects)
    return None


class Replays:
    """An episode whose files are gone or damaged costs its replays and a note, and not the page."""

    def __init__(self, folder: Path, document: dict[str, Any]) -> None:
        self._folder, self._document = folder, document
        self._maps: dict[str, RoadMap] = {}  # by name
        self._several_maps = len({row["map"] for row in document["episodes"]}) > 1
        self.gallery = Gallery()
        self.unreadable: dict[str, str] = {}  # why, by path

    def collect(self, groups: Sequence[Group], near_misses: Sequence[NearMiss], executor: Executor | None) -> None:
        """The executor's workers must share this disk."""
        in_turn = [each for each in chain(*zip_longest(*(group.members for group in groups))) if each]
        wanted: dict[str, list[Failure | NearMiss]] = defaultdict(list)
        for each in (*in_turn[:MAX_REPLAYS], *near_misses):
            wanted[each.episode["path"]].append(each)
        tasks = (partial(_cut_by, self._folder.resolve() / path, subjects) for path, subjects in wanted.items())
        for subjects, clips in zip(
            wanted.values(), executor.map(tasks, AHEAD) if executor else repeat(None), strict=False
        ):
            try:
                episode = self._open(subjects[0].episode)
                for subject, clip in zip(subjects, clips or _cut_clips(episode, subjects), strict=False):
                    self.gallery.add_clip(subject.anchor, episode.road_map, clip)
            except InputError as error:
                self.unreadable[subjects[0].episode["path"]] = str(error)
        for number, group in enumerate(groups):
            where = self._where(group.lead)
            for failure in group.members:
                self._add_failure(failure, where, str(number))
        for miss in near_misses:
            self._add_near_miss(miss)

    def overviews(self, groups: Sequence[Group]) -> list[Overview]:
        episodes, overviews = self._document["episodes"], []
        for name in dict.fromkeys(row["map"] for row in episodes):
            routes, pins = {}, []
            for row in episodes:
                wants_route = self._document["mode"] == "routes" and row["route"] not in routes
                if row["map"] == name and (wants_route or name not in self._maps):
                    with suppress(InputError):  # an episode need not have been recorded
                        if (route := self._open(row).route) and wants_route:
                            routes[row["route"]] = route.points
            for number, group in enumerate(groups, 1):
                lead = group.lead
                if lead.episode["map"] == name:
                    pins.append(Pin(number, lead.anchor, lead.verdict, lead.moment.x, lead.moment.y))
            if name in self._maps:
                overviews.append(map_overview(self._maps[name], routes.values(), pins))
        return overviews

    def route_length(self, rows: Sequence[Row]) -> float | None:
        for row in rows:
            with suppress(InputError):
                if route := Episode(self._folder / row["path"]).summary.get("route"):
                    return float(route["length"])
        return None

    def _open(self, row: Row) -> Episode:
        """Episodes share their map, which takes longer to unpack than a clip takes to cut."""
        episode = Episode(self._folder / row["path"])
        stored, settings = episode.summary.get("map"), episode.summary["settings"]
        if not stored:
            raise InputError(f"'{episode.folder}' was not simulated.")
        known = self._maps.get(row["map"])
        if known is None or known.digest != stored["digest"]:
            known = episode.road_map if stored["file"] else load_map(settings["map"], settings["signals"])
        episode.road_map = self._maps[row["map"]] = known
        return episode

    def _where(self, subject: Failure | NearMiss) -> str:
        moment, name = subject.moment, subject.episode["map"]
        if name not in self._maps:
            return f"at {moment.place}" if moment.place else "off the road"
        where = name_place(self._maps[name], moment.place, moment.x, moment.y)
        return f"{where} of {name}" if self._several_maps else where

    def _facts(self, subject: Failure | NearMiss) -> dict[str, str]:
        row, details = subject.episode, subject.details
        style = "" if details["other_style"] == "none" else f", {details['other_style']}"
        facts = {"Met": actor_name(details["other"], details["other_kind"]) + style}
        names = {"routes": ("traffic", "route", "seed"), "search": ("route", "seed"), "cases": ("case",)}
        return facts | {name.capitalize(): str(row[name]) for name in names[self._document["mode"]]}

    def _add_failure(self, failure: Failure, where: str, group: str) -> None:
        details, folder = failure.details, path_argument(self._folder)
        commands = episode_commands(self._folder / failure.episode["path"], details["t"])
        commands["Shrink it to a regression case"] = shlex.join(
            ["hdsim", "shrink", folder, "--failure", details["id"], "--out", "cases"]
        )
        stack = str(self._document["flags"]["stack"])
        commands["Run your cases"] = shlex.join(["hdsim", "stress", "cases", "--stack", stack])
        facts = self._facts(failure) | {"Id": details["id"]}
        self.gallery.entries.append(moment_entry(failure.anchor, failure.moment, where, facts, commands, group))

    def _add_near_miss(self, miss: NearMiss) -> None:
        details = miss.details
        margins = {
            name: f"{details[key]:.1f} {unit}" for key, (name, unit) in MARGINS.items() if details[key] is not None
        }
        commands = episode_commands(self._folder / miss.episode["path"], details["t"])
        facts = margins | self._facts(miss)
        self.gallery.entries.append(moment_entry(miss.anchor, miss.moment, self._where(miss), facts, commands))
