"""What a campaign's page takes from the episode folders: replays, maps and routes."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, repeat, zip_longest
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from hdsim.errors import InputError
from hdsim.process.remote import ProcessDied
from hdsim.roads.load import load_map
from hdsim.roads.road_map import RoadMap
from hdsim_evaluation.executors.executor import Executor, Worker
from hdsim_evaluation.report.outcomes import MAX_POINTS, DriveSummary, Violation
from hdsim_evaluation.report.ranking import Failure, Group, NearMiss, Row, traits_of
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_viewer.page.clip import drive_clip, moment_clips
from hdsim_viewer.page.facts import margin_facts
from hdsim_viewer.page.gallery import (
    Entry,
    Gallery,
    PackedClip,
    episode_commands,
    moment_entry,
    packed,
    path_argument,
    severity_words,
)
from hdsim_viewer.page.map_shapes import Overview, Pin, map_overview, name_place
from hdsim_viewer.page.moments import collision_moments
from hdsim_viewer.page.tracks import actor_name

MAX_REPLAYS = 1000  # of failures: one of each distinct failure, then a second of each, and so on. So too of violations
MAX_BYTES = 50_000_000  # of all the replays of a page
AHEAD = 8  # episodes for each worker

Subject = Failure | NearMiss | Violation | DriveSummary
Member = TypeVar("Member")


class Subjects(NamedTuple):
    """Whatever a link may open."""

    groups: Sequence[Group]
    violations: Sequence[Sequence[Violation]]  # by kind
    drives: Sequence[DriveSummary]
    near_misses: Sequence[NearMiss]

    def to_replay(self) -> list[Subject]:
        """The most wanted first: one of each distinct failure and kind of violation, before any has a second."""
        failures = _in_turn(group.members for group in self.groups)[:MAX_REPLAYS]
        violations = _in_turn(self.violations)[:MAX_REPLAYS]
        some, few = len(self.groups), len(self.violations)
        firsts: list[Subject] = [*failures[:some], *violations[:few], *self.near_misses]
        rest: list[Sequence[Subject]] = [self.drives, failures[some:], violations[few:]]
        return firsts + _in_turn(rest)


def _in_turn(series: Iterable[Sequence[Member]]) -> list[Member]:
    return [each for each in chain(*zip_longest(*series)) if each]


def _cut_clips(episode: SavedEpisode, subjects: Sequence[Subject]) -> list[PackedClip]:
    """One for each subject, or none if the episode was not recorded."""
    if not episode.summary["settings"]["record"]:
        return []
    judged, _ = collision_moments(episode)  # only the episode's own findings hold the ghosts
    moments = [
        next((each for each in judged if isinstance(one, Failure) and each.is_about(one.details)), one.moment)
        for one in subjects
        if not isinstance(one, DriveSummary)
    ]
    clips = iter(moment_clips(episode, moments))
    return [packed(drive_clip(episode) if isinstance(one, DriveSummary) else next(clips)) for one in subjects]


def _cut_from(folder: Path, subjects: Sequence[Subject]) -> list[PackedClip] | None:
    """None leaves the episode to the caller, which can say what is wrong with it."""
    with suppress(InputError):
        return _cut_clips(SavedEpisode(folder), subjects)
    return None


def _cut_by(folder: Path, subjects: Sequence[Subject], worker: Worker) -> list[PackedClip] | None:
    with suppress(ProcessDied):
        return worker.call(_cut_from, folder, subjects)
    return None


class Replays:
    """An episode whose files are gone or damaged costs its replays and a note, and not the page."""

    def __init__(self, folder: Path, document: dict[str, Any], failing: set[str] | None) -> None:
        """`failing` has the anchors of what fails the gate, if that is known."""
        self._folder, self._document, self._failing = folder, document, failing
        self._maps: dict[str, RoadMap] = {}  # by name
        self._several_maps = len({row["map"] for row in document["episodes"]}) > 1
        self.gallery = Gallery()
        self.unreadable: dict[str, str] = {}  # why, by path
        self.unrecorded = 0  # episodes
        self.is_full = False  # a replay was left out for the page's size

    def collect(self, subjects: Subjects, executor: Executor | None) -> None:
        """The executor's workers must share this disk."""
        self._add_clips(subjects.to_replay(), executor)
        for number, group in enumerate(subjects.groups, 1):
            where = self._where(group.lead)
            for failure in group.members:
                self._add_failure(failure, number, where)
        offered = {
            each.anchor for drive in subjects.drives for each in drive.points[:MAX_POINTS]
        } | self.gallery.clips.keys()
        for number, violations in enumerate(subjects.violations, 1):
            for count, violation in enumerate(violations):
                if count < MAX_REPLAYS or violation.anchor in offered:
                    self._add_moment(violation, "Kind of violation", number, {})
        for number, drive in enumerate(subjects.drives, 1):
            self._add_drive(drive, number)
        for number, miss in enumerate(subjects.near_misses, 1):
            self._add_moment(miss, "Near miss", number, margin_facts(miss.details))

    def _add_clips(self, subjects: Sequence[Subject], executor: Executor | None) -> None:
        wanted: dict[str, list[Subject]] = defaultdict(list)
        for each in subjects:
            wanted[each.episode["path"]].append(each)
        tasks = (partial(_cut_by, self._folder.resolve() / path, some) for path, some in wanted.items())
        for some, clips in zip(wanted.values(), executor.map(tasks, AHEAD) if executor else repeat(None), strict=False):
            if self.is_full:
                break
            try:
                episode = self._open(some[0].episode)
                self.unrecorded += not episode.summary["settings"]["record"]
                for subject, clip in zip(some, clips or _cut_clips(episode, some), strict=False):
                    self.is_full |= self.gallery.size + len(clip.text) > MAX_BYTES
                    if not self.is_full:
                        self.gallery.add_clip(subject.anchor, episode.road_map, clip)
            except InputError as error:
                self.unreadable[some[0].episode["path"]] = str(error)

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
                    pins.append(Pin(number, lead.anchor, lead.grade, lead.moment.x, lead.moment.y))
            if name in self._maps:
                overviews.append(map_overview(self._maps[name], routes.values(), pins))
        return overviews

    def route_length(self, rows: Sequence[Row]) -> float | None:
        for row in rows:
            with suppress(InputError):
                if route := SavedEpisode(self._folder / row["path"]).summary.get("route"):
                    return float(route["length"])
        return None

    def _open(self, row: Row) -> SavedEpisode:
        """Episodes share their map, which takes longer to unpack than a clip takes to cut."""
        episode = SavedEpisode(self._folder / row["path"])
        stored, settings = episode.summary.get("map"), episode.summary["settings"]
        if not stored:
            raise InputError(f"'{episode.folder}' was not simulated.")
        known = self._maps.get(row["map"])
        if known is None or known.digest != stored["digest"]:
            known = episode.road_map if stored["file"] else load_map(settings["map"], settings["signals"])
        episode.road_map = self._maps[row["map"]] = known
        return episode

    def _where(self, subject: Failure | NearMiss | Violation) -> str:
        moment, name = subject.moment, subject.episode["map"]
        if name not in self._maps:
            return f"at {moment.place}" if moment.place else "off the road"
        where = name_place(self._maps[name], moment.place, moment.x, moment.y)
        return f"{where} of {name}" if self._several_maps else where

    def _facts(self, subject: Subject) -> dict[str, str]:
        names = {"routes": ("traffic", "route", "seed"), "search": ("route", "seed"), "cases": ("case",)}
        facts = {name.capitalize(): str(subject.episode[name]) for name in names[self._document["mode"]]}
        if self._failing is not None and not isinstance(subject, NearMiss):
            fails = subject.fails_gate if isinstance(subject, DriveSummary) else subject.anchor in self._failing
            facts["Gate"] = "fails on it" if fails else "lets it pass"
        if isinstance(subject, Failure | NearMiss):
            details = subject.details
            style = "" if details["other_style"] == "none" else f", {details['other_style']}"
            return {"Met": actor_name(details["other"], details["other_kind"]) + style} | facts
        return facts

    def _add_failure(self, failure: Failure, number: int, where: str) -> None:
        details, folder, moment = failure.details, path_argument(self._folder), failure.moment
        commands = episode_commands(self._folder / failure.episode["path"], details["t"])
        commands["Shrink it to a regression case"] = shlex.join(
            ["hdsim", "shrink", folder, "--failure", details["id"], "--out", "cases"]
        )
        stack = str(self._document["flags"]["stack"])
        commands["Run your cases"] = shlex.join(["hdsim", "stress", "cases", "--stack", stack])
        facts = self._facts(failure) | {"Id": details["id"]}
        entry = moment_entry(failure.anchor, "Failure", number, moment, where, facts, commands)
        summary = f"{facts['Met'][0].upper()}{facts['Met'][1:]} · {severity_words(moment)}"
        summary += f" · the gate {facts['Gate']}" if "Gate" in facts else ""
        self.gallery.entries.append(replace(entry, summary=summary, traits=traits_of(failure)))

    def _add_moment(self, subject: NearMiss | Violation, series: str, number: int, facts: dict[str, str]) -> None:
        moment, facts = subject.moment, facts | self._facts(subject)
        commands = episode_commands(self._folder / subject.episode["path"], moment.t)
        entry = moment_entry(subject.anchor, series, number, moment, self._where(subject), facts, commands)
        self.gallery.entries.append(entry)

    def _add_drive(self, drive: DriveSummary, number: int) -> None:
        row = drive.episode
        facts = _drive_facts(row) | margin_facts(row.get("margins") or {}) | self._facts(drive)
        commands = episode_commands(self._folder / row["path"])
        said, where = " ".join(point.text for point in drive.points[:MAX_POINTS]), Path(row["path"]).name
        entry = Entry(drive.anchor, "Episode", number, "The whole drive", where, facts, commands, evidence=said)
        self.gallery.entries.append(entry)


def _drive_facts(row: Row) -> dict[str, str]:
    facts = {"Driving score": f"{row['driving_score']:.1f}", "Status": row["status"].replace("_", " ")}
    if row.get("route_completion") is not None:
        facts["Route completed"] = f"{row['route_completion']:.1f}%"
    if progress := row.get("progress"):
        facts["Progress"] = "{distance_m:,.0f} m, to the reference driver's {reference_m:,.0f} m".format(**progress)
    if comfort := row.get("comfort"):
        exceeded = ", ".join(name.replace("_", " ") for name in comfort["exceeded"])
        facts["Comfort"] = f"too much {exceeded}" if exceeded else "comfortable"
    return facts
