"""A page's gallery of replays: the text beside each, and their clips, compressed for templates/unpack.js."""

import base64
import json
import shlex
import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hdsim.jit import Floats
from hdsim.roads.road_map import RoadMap
from hdsim_viewer.page.clip import Clip
from hdsim_viewer.page.facts import kmh, metres
from hdsim_viewer.page.map_shapes import road_shapes
from hdsim_viewer.page.moments import GRADES, Moment

_DECIDED = {
    "approach": "Decided on the approach: a defensive driver stays out of the conflict.",
    "escape": "Decided in the conflict: an attentive person escapes.",
    "mitigation": "Decided by severity: the reference driver crashes too, but much more mildly.",
}

PER_UNIT = 200  # packed numbers are rounded to 1/200: 5 mm, or 0.3 degrees


@dataclass(frozen=True)
class ReplayEntry:
    """The text beside one replay, which a link to `#anchor` opens."""

    anchor: str
    series: str  # the group of replays, such as "Failure". Previous and next stay within it
    number: int  # as on its card or row. Entries that share a number are offered beside each other
    title: str
    where: str
    facts: dict[str, str]
    commands: dict[str, str]  # shell commands, by a label that says what each does
    tone: str = "unjudged"
    verdict: str | None = None
    decided: str | None = None  # which question decided the verdict
    evidence: str | None = None
    cause: str | None = None
    summary: str = ""  # the last line of its card
    traits: dict[str, list[str]] = field(default_factory=dict)  # by filter: the choices that show this entry


class PackedClip(NamedTuple):
    spots: Floats
    text: str


def packed(clip: Clip) -> PackedClip:
    return PackedClip(clip.spots(), pack(clip))


@dataclass
class ReplayGallery:
    entries: list[ReplayEntry] = field(default_factory=list)
    clips: dict[str, tuple[int, str]] = field(default_factory=dict)  # by anchor: the map's number, and the packed clip
    _spots: dict[RoadMap, list[Floats]] = field(default_factory=lambda: defaultdict(list))
    size: int = 0  # of the packed clips, in bytes

    def add_clip(self, anchor: str, road_map: RoadMap, clip: PackedClip) -> None:
        self._spots[road_map].append(clip.spots)
        self.clips[anchor] = list(self._spots).index(road_map), clip.text
        self.size += len(clip.text)

    def series(self, name: str) -> list[ReplayEntry]:
        return [entry for entry in self.entries if entry.series == name]

    def packed_maps(self) -> list[str]:
        return [pack(road_shapes(road_map, np.concatenate(spots))) for road_map, spots in self._spots.items()]

    def index(self) -> list[dict[str, Any]]:
        """The entries as JSON. Mappings become lists of pairs, since a page's JSON has its keys sorted."""
        return [
            asdict(each) | {"facts": list(each.facts.items()), "commands": list(each.commands.items())}
            for each in self.entries
        ]


def moment_entry(
    anchor: str, series: str, number: int, moment: Moment, where: str, facts: dict[str, str], commands: dict[str, str]
) -> ReplayEntry:
    evidence, decided = moment.evidence, _DECIDED.get(moment.evidence.get("decided_by") or "")
    if evidence.get("rule"):
        decided = f"Decided by the rule: {evidence['rule'].replace('_', ' ')}."
    return ReplayEntry(
        *(anchor, series, number, moment.title, where),
        facts={"Time": f"{moment.t:.1f} s"} | _collision_facts(moment) | facts,
        commands=commands,
        tone=moment.grade or ("unjudged" if moment.is_collision else "violation" if evidence else "warn"),
        verdict=GRADES.get(moment.grade or ""),
        decided=decided,
        evidence=evidence.get("text"),
        cause=moment.cause.get("text"),
    )


def severity_words(moment: Moment) -> str:
    if moment.relative_speed is None:
        return f"closing at {kmh(moment.closing_speed or 0.0)}"
    words = [f"relative speed {kmh(moment.relative_speed)}"]
    words += [] if moment.delta_v is None else [f"delta-v {kmh(moment.delta_v)}"]
    words += [] if moment.harm is None else [f"harm {risk(moment.harm)}"]
    return " · ".join(words)


def risk(harm: float) -> str:
    return "under 0.1%" if harm < 0.001 else f"{harm:.1%}" if harm < 0.1 else f"{harm:.0%}"


def _collision_facts(moment: Moment) -> dict[str, str]:
    """A collision's known facts, in words, by label."""
    evidence, speeds = moment.evidence, (moment.speed, moment.other_speed)

    def before_impact(t: float) -> str:
        return f"{moment.t - t:.1f} s before impact"

    facts: dict[str, tuple[Any, Callable[[Any], str]]] = {
        "Speeds before contact": (None if None in speeds else speeds, lambda both: " and ".join(map(kmh, both))),
        "Relative speed": (moment.relative_speed, kmh),
        "Closing speed": (moment.closing_speed if moment.relative_speed is None else None, kmh),
        "The stack's delta-v": (moment.delta_v, kmh),
        "Harm": (moment.harm, risk),
        "Hazard visible": (evidence.get("hazard_t"), before_impact),
        "Last takeover": (evidence.get("last_takeover_t"), before_impact),
        "Reference driver": (evidence.get("manoeuvre") or None, str),
        "Its least gap": (evidence.get("least_gap"), metres),
        "Its crash's relative speed": (evidence.get("reference_speed"), kmh),
    }
    return {name: worded(value) for name, (value, worded) in facts.items() if value is not None}


def episode_commands(episode: Path, at: float | None = None) -> dict[str, str]:
    folder, export = path_argument(episode), [] if at is None else ["--at", f"{at:g}"]
    return {
        "Replay it, without the stack": shlex.join(["hdsim", "replay", folder]),
        "Save an animation": shlex.join(["hdsim", "export", folder, "--format", "gif", *export, "--out", "replay.gif"]),
    }


def path_argument(path: Path) -> str:
    """The path, written so that it is never taken for a flag."""
    return f"./{path}" if str(path).startswith("-") else str(path)


def pack(value: Any) -> str:
    """Dataclasses, arrays and whatever JSON holds, as deflated JSON in base 64."""
    text = json.dumps(value, default=_plain, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(zlib.compress(text.encode(), 5)).decode()


def _plain(value: Any) -> Any:
    """A value as JSON. Array columns become second differences, which are near zero for smooth motion."""
    if not isinstance(value, np.ndarray):
        return vars(value)
    rows, scale = value[:, None] if value.ndim == 1 else value, PER_UNIT if value.dtype.kind == "f" else 1
    holes = np.flatnonzero(np.isnan(rows).any(axis=1))
    whole = np.rint(np.delete(rows, holes, axis=0).T * np.float64(scale)).astype(np.int64)
    for _ in range(2):
        whole[:, 1:] = whole[:, 1:] - whole[:, :-1]
    return {"columns": whole.tolist(), "scale": scale, "flat": value.ndim == 1, "holes": holes.tolist()}
