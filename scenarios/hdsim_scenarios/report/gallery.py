"""The replays of one page, and what is said beside each."""

import shlex
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hdsim.jit import Floats
from hdsim.roads.road_map import RoadMap
from hdsim_scenarios.report.clip import Clip
from hdsim_scenarios.report.moments import Moment
from hdsim_scenarios.report.packing import pack
from hdsim_scenarios.report.road_shapes import road_shapes


@dataclass(frozen=True)
class Entry:
    """What a link to `#anchor` opens."""

    anchor: str
    title: str
    where: str
    facts: dict[str, str]
    commands: dict[str, str]  # by what each does
    verdict: str | None = None
    rule: str | None = None
    evidence: str | None = None
    cause: str | None = None
    group: str | None = None  # entries of one group are offered beside each other


class PackedClip(NamedTuple):
    spots: Floats
    text: str


def packed(clip: Clip) -> PackedClip:
    return PackedClip(clip.spots(), pack(clip))


@dataclass
class Gallery:
    entries: list[Entry] = field(default_factory=list)
    clips: dict[str, tuple[int, str]] = field(default_factory=dict)  # by anchor: the map's number, and the packed clip
    _spots: dict[RoadMap, list[Floats]] = field(default_factory=lambda: defaultdict(list))

    def add_clip(self, anchor: str, road_map: RoadMap, clip: PackedClip) -> None:
        self._spots[road_map].append(clip.spots)
        self.clips[anchor] = list(self._spots).index(road_map), clip.text

    def packed_maps(self) -> list[str]:
        return [pack(road_shapes(road_map, np.concatenate(spots))) for road_map, spots in self._spots.items()]

    def index(self) -> list[dict[str, Any]]:
        """Mappings become lists of pairs, since a page's JSON has its keys sorted."""
        return [
            asdict(each) | {"facts": list(each.facts.items()), "commands": list(each.commands.items())}
            for each in self.entries
        ]


def moment_entry(
    anchor: str, moment: Moment, where: str, facts: dict[str, str], commands: dict[str, str], group: str | None = None
) -> Entry:
    known = {"Time": f"{moment.t:.1f} s"}
    if moment.closing_speed is not None:
        known["Closing speed"] = f"{moment.closing_speed:.1f} m/s"
    evidence = moment.evidence
    for name, key in (("Hazard visible", "hazard_t"), ("Last takeover", "last_takeover_t")):
        if evidence.get(key) is not None:
            known[name] = f"{moment.t - evidence[key]:.1f} s before impact"
    rule = evidence.get("rule") and evidence["rule"].replace("_", " ")
    said = evidence.get("text"), moment.cause.get("text")
    return Entry(anchor, moment.title, where, known | facts, commands, moment.verdict, rule, *said, group)


def episode_commands(episode: Path, at: float | None = None) -> dict[str, str]:
    folder, export = path_argument(episode), [] if at is None else ["--at", f"{at:g}"]
    return {
        "Replay it, without the stack": shlex.join(["hdsim", "replay", folder]),
        "Save an animation": shlex.join(["hdsim", "export", folder, "--format", "gif", *export, "--out", "replay.gif"]),
    }


def path_argument(path: Path) -> str:
    """Never to be taken for a flag."""
    return f"./{path}" if str(path).startswith("-") else str(path)
