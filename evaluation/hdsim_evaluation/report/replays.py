"""What a campaign's page takes from the episode folders: replays, maps and routes."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, repeat, zip_longest
from pathlib import Path
from typing import Any

from hdsim.errors import InputError
from hdsim.process.remote import ProcessDied
from hdsim.recording.documents import NearMiss, Violation
from hdsim.roads.load import load_map
from hdsim.roads.road_map import RoadMap
from hdsim_evaluation.campaign_file import Campaign, Failure, Row
from hdsim_evaluation.executors.executor import Executor, Worker
from hdsim_evaluation.regression.problems import compared_problems
from hdsim_evaluation.report.incidents import Collision, Incident
from hdsim_evaluation.report.outcomes import MAX_REMARKS, PoorDrive, failing_anchors
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_viewer.page.clip import drive_clip, moment_clips
from hdsim_viewer.page.facts import margin_facts
from hdsim_viewer.page.gallery import (
    PackedClip,
    ReplayEntry,
    ReplayGallery,
    episode_commands,
    moment_entry,
    packed,
    path_argument,
    severity_words,
)
from hdsim_viewer.page.map_shapes import Overview, Pin, map_overview, name_place
from hdsim_viewer.page.moments import GRADES, collision_moments
from hdsim_viewer.page.tracks import actor_name

MAX_REPLAYS = 1000  # of failures, and of violations: one of each group or kind, then a second of each, and so on
MAX_BYTES = 50_000_000  # of all the replays of a page
AHEAD = 8  # episodes queued for each worker

Subject = Incident[Any] | PoorDrive  # what a replay shows


class Replays:
    """Collects a page's replays. An episode with missing or damaged files gives a note, not an error."""

    def __init__(self, folder: Path, campaign: Campaign) -> None:
        self._folder, self._campaign = folder, campaign
        self._failing = failing_anchors(campaign["episodes"], campaign["gate"])
        self._maps: dict[str, RoadMap] = {}  # by name
        self._several_maps = len({row["map"] for row in campaign["episodes"]}) > 1
        self.gallery = ReplayGallery()

    def collect(
        self,
        groups: list[list[Collision]],
        violations: list[list[Incident[Violation]]],
        drives: list[PoorDrive],
        near_misses: list[Incident[NearMiss]],
        executor: Executor | None,
    ) -> list[str]:
        """Fill the gallery, and return notes on what it lacks."""
        # The most wanted first: one of each group of failures and kind of violation, before any has a second.
        crashes, breaches = _in_turn(groups)[:MAX_REPLAYS], _in_turn(violations)[:MAX_REPLAYS]
        firsts = [*crashes[: len(groups)], *breaches[: len(violations)], *near_misses]
        rest = _in_turn([drives, crashes[len(groups) :], breaches[len(violations) :]])
        reasons = self._add_clips(firsts + rest, executor)
        for number, group in enumerate(groups, 1):
            for collision in group:
                self._add_collision(collision, number)
        linked = {each.anchor for drive in drives for each in drive.remarks[:MAX_REMARKS]} | self.gallery.clips.keys()
        for number, of_one_kind in enumerate(violations, 1):
            for count, each in enumerate(of_one_kind):
                if count < MAX_REPLAYS or each.anchor in linked:
                    self._add_incident(each, "Kind of violation", number, self._facts(each) | self._gate_fact(each))
        for number, drive in enumerate(drives, 1):
            self._add_drive(drive, number)
        for number, miss in enumerate(near_misses, 1):
            facts = margin_facts(dict[str, Any](miss.details)) | _met(miss.details) | self._facts(miss)
            self._add_incident(miss, "Near miss", number, facts)
        notes = []
        for what, some in (("collisions", groups), ("violations", violations), ("whole drives", [drives])):
            shown = [each.anchor in self.gallery.clips for each in _in_turn(some)]
            if not all(shown):
                notes.append(f"This page holds replays of {sum(shown):,} of the {len(shown):,} {what}.")
        return notes + reasons

    def _add_clips(self, subjects: Sequence[Subject], executor: Executor | None) -> list[str]:
        """Cut the subjects' clips into the gallery. Returns the reasons why some have none."""
        wanted, is_full, unrecorded, errors = defaultdict(list), False, 0, []
        for each in subjects:
            wanted[each.episode["path"]].append(each)
        tasks = (partial(_cut_on, self._folder.resolve() / path, some) for path, some in wanted.items())
        for some, clips in zip(wanted.values(), executor.map(tasks, AHEAD) if executor else repeat(None), strict=False):
            if is_full:
                break
            try:
                episode = self._open(some[0].episode)
                unrecorded += not episode.summary["settings"]["record"]
                for subject, clip in zip(some, clips or _cut_clips(episode, some), strict=False):
                    is_full |= self.gallery.size + len(clip.text) > MAX_BYTES
                    if not is_full:
                        self.gallery.add_clip(subject.anchor, episode.road_map, clip)
            except InputError as error:
                errors.append(str(error))
        reasons = [f"A page holds at most {MAX_BYTES / 1e6:g} MB of replays."] * is_full
        if unrecorded:
            reasons.append(f"--no-record left {unrecorded:,} of the episodes with nothing to replay.")
        if errors:
            reasons.append(f"The files of {len(errors):,} of the episodes could not be read. {errors[0]}")
        return reasons

    def overviews(self, groups: list[list[Collision]]) -> list[Overview]:
        """A picture of each map, with its routes and a pin for each place of each group of failures."""
        rows, overviews = self._campaign["episodes"], []
        for name in dict.fromkeys(row["map"] for row in rows):
            routes, pins = {}, []
            for row in rows:
                wants_route = self._campaign["mode"] == "routes" and row["route"] not in routes
                if row["map"] == name and (wants_route or name not in self._maps):
                    with suppress(InputError):  # an episode need not have been recorded
                        if (route := self._open(row).route) and wants_route:
                            routes[row["route"]] = route.points
            ranked = [(rank, number, each) for number, group in enumerate(groups, 1) for rank, each in enumerate(group)]
            pinned = set()
            for _, number, each in sorted(ranked, key=lambda found: found[:2]):  # only the first pins get numbers
                if each.episode["map"] == name and (number, where := self._where(each)) not in pinned:
                    pinned.add((number, where))
                    pins.append(Pin(number, each.anchor, each.grade, each.moment.x, each.moment.y, where))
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
        """Open an episode with a cached map: unpacking a map takes longer than cutting a clip."""
        episode = SavedEpisode(self._folder / row["path"])
        stored, settings = episode.summary.get("map"), episode.summary["settings"]
        if not stored:
            raise InputError(f"'{episode.folder}' was not simulated.")
        known = self._maps.get(row["map"])
        if known is None or (known.digest, list(known.unlit)) != (stored["digest"], stored.get("unlit", [])):
            known = episode.road_map if stored["file"] else load_map(settings["map"], settings["signals"])
        episode.road_map = self._maps[row["map"]] = known
        return episode

    def _where(self, incident: Incident[Any]) -> str:
        moment, name = incident.moment, incident.episode["map"]
        if name not in self._maps:
            return f"at {moment.place}" if moment.place else "off the road"
        where = name_place(self._maps[name], moment.place, moment.x, moment.y)
        return f"{where} of {name}" if self._several_maps else where

    def _facts(self, subject: Subject) -> dict[str, str]:
        """The facts that identify the subject's episode."""
        names = {"routes": ("traffic", "route", "seed"), "search": ("route", "seed"), "cases": ("case",)}
        return {name.capitalize(): str(subject.episode.get(name)) for name in names[self._campaign["mode"]]}

    def _gate_fact(self, subject: Subject) -> dict[str, str]:
        if self._failing is None:
            return {}
        fails = subject.fails_gate if isinstance(subject, PoorDrive) else subject.anchor in self._failing
        return {"Gate": "fails on it" if fails else "lets it pass"}

    def _add_collision(self, collision: Collision, number: int) -> None:
        details, moment, stack = collision.details, collision.moment, str(self._campaign["flags"]["stack"])
        commands = episode_commands(self._folder / collision.episode["path"], moment.t)
        shrink = ["hdsim", "shrink", path_argument(self._folder), "--failure", details["id"], "--out", "cases"]
        commands["Shrink it to a regression case"] = shlex.join(shrink)
        commands["Run your cases"] = shlex.join(["hdsim", "stress", "cases", "--stack", stack])
        facts = _met(details) | self._facts(collision) | self._gate_fact(collision)
        facts |= {"Id": details["id"], "Group": collision.group} | _against_fact(collision)
        entry = moment_entry(collision.anchor, "Failure", number, moment, self._where(collision), facts, commands)
        summary = f"{facts['Met'][0].upper()}{facts['Met'][1:]} · {severity_words(moment)}"
        summary += " · a regression" * bool(details.get("regression"))
        summary += f" · the gate {facts['Gate']}" if "Gate" in facts else ""
        self.gallery.entries.append(replace(entry, summary=summary, traits=filter_traits(collision)))

    def _add_incident(self, incident: Incident[Any], series: str, number: int, facts: dict[str, str]) -> None:
        commands = episode_commands(self._folder / incident.episode["path"], incident.moment.t)
        entry = moment_entry(incident.anchor, series, number, incident.moment, self._where(incident), facts, commands)
        self.gallery.entries.append(entry)

    def _add_drive(self, drive: PoorDrive, number: int) -> None:
        row = drive.episode
        facts = _drive_facts(row) | self._facts(drive) | self._gate_fact(drive)
        commands = episode_commands(self._folder / row["path"])
        said, where = " ".join(remark.text for remark in drive.remarks[:MAX_REMARKS]), Path(row["path"]).name
        entry = ReplayEntry(drive.anchor, "Episode", number, "The whole drive", where, facts, commands, evidence=said)
        self.gallery.entries.append(entry)


def _against_fact(collision: Collision) -> dict[str, str]:
    words = {"regression": "met the hazard, and passed", "shared": "collides too"}
    for problem, each in compared_problems(collision.episode):
        if problem.failure == collision.details:
            return {"Other stack": words.get(each["standing"]) or str(each["note"])}
    return {}


def filter_traits(collision: Collision) -> dict[str, list[str]]:
    """For each of the page's filters, the choices that admit the collision."""
    details, verdicts = collision.details, ["to fix"] * collision.moment.to_fix + [GRADES[collision.grade]]
    return {"verdict": verdicts, "type": [details["type"].replace("_", " ")], "kind": [details["other_kind"]]}


def _in_turn(series: Iterable[Sequence[Subject]]) -> list[Subject]:
    return [each for each in chain(*zip_longest(*series)) if each]


def _cut_clips(episode: SavedEpisode, subjects: Sequence[Subject]) -> list[PackedClip]:
    """A clip for each subject, or none if the episode was not recorded."""
    if not episode.summary["settings"]["record"]:
        return []
    judged, _ = collision_moments(episode)  # only the episode's own findings hold the reference driver's track
    moments = [
        next((each for each in judged if isinstance(one, Collision) and each.is_about(dict(one.details))), one.moment)
        for one in subjects
        if isinstance(one, Incident)
    ]
    clips = iter(moment_clips(episode, moments))
    return [packed(next(clips) if isinstance(one, Incident) else drive_clip(episode)) for one in subjects]


def _cut_from(folder: Path, subjects: Sequence[Subject]) -> list[PackedClip] | None:
    """Cut clips in a worker. None leaves the episode to the caller, which can say what is wrong with it."""
    with suppress(InputError):
        return _cut_clips(SavedEpisode(folder), subjects)
    return None


def _cut_on(folder: Path, subjects: Sequence[Subject], worker: Worker) -> list[PackedClip] | None:
    with suppress(ProcessDied):
        return worker.call(_cut_from, folder, subjects)
    return None


def _met(details: Failure | NearMiss) -> dict[str, str]:
    style = "" if details["other_style"] == "none" else f", {details['other_style']}"
    return {"Met": actor_name(details["other"], details["other_kind"]) + style}


def _drive_facts(row: Row) -> dict[str, str]:
    facts = {"Driving score": f"{row['driving_score']:.1f}", "Status": row["status"].replace("_", " ")}
    if row["route_completion"] is not None:
        facts["Route completed"] = f"{row['route_completion']:.1f}%"
    if progress := row.get("progress"):
        facts["Progress"] = "{distance_m:,.0f} m, to the reference driver's {reference_m:,.0f} m".format(**progress)
    if comfort := row.get("comfort"):
        exceeded = ", ".join(name.replace("_", " ") for name in comfort["exceeded"])
        facts["Comfort"] = f"too much {exceeded}" if exceeded else "comfortable"
    return facts | margin_facts(dict[str, Any](row["margins"] or {}))
