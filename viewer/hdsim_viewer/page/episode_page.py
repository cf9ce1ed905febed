"""Writes report.html for a single episode."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from hdsim.engine.kinds import EGO_ID
from hdsim_sim.flags import flag_values
from hdsim_sim.record import EpisodeRecord
from hdsim_sim.results_folder import REPORT_FILE
from hdsim_viewer.page import moments
from hdsim_viewer.page.clip import moment_clips, whole_clip, with_speeds
from hdsim_viewer.page.facts import MARGINS, episode_facts, episode_notes, margin_facts
from hdsim_viewer.page.gallery import ReplayEntry, ReplayGallery, episode_commands, moment_entry, packed, severity_words
from hdsim_viewer.page.map_shapes import Pin, map_overview, name_place
from hdsim_viewer.page.moments import Moment, NamedActor
from hdsim_viewer.page.pages import write_page

MAX_REPLAYS = 24  # of each series, such as near misses. The stack's own collisions are all shown


class _Replay(NamedTuple):
    series: str
    moment: Moment
    facts: dict[str, str]


def write_episode_report(episode: EpisodeRecord, folder: Path) -> None:
    """Write the report into `folder`, where the episode is saved. The commands on the page name that folder."""
    gallery = ReplayGallery()
    summary, road_map, findings = episode.summary, episode.road_map, episode.findings
    own, others = moments.collision_moments(episode)
    violations, actors = moments.violation_moments(episode), moments.named_actors(episode)
    misses = list(zip(moments.near_miss_moments(episode), findings["near_misses"] if findings else (), strict=True))
    replays = [_Replay("Collision", moment, {}) for moment in own + others[:MAX_REPLAYS]]
    replays += [_Replay("Violation", moment, {}) for moment in violations[:MAX_REPLAYS]]
    replays += [_Replay("Near miss", moment, margin_facts(miss)) for moment, miss in misses[:MAX_REPLAYS]]
    apart = [actor for actor in actors if actor.moment and not _first_with(actor, replays)][:MAX_REPLAYS]
    replays += [_Replay("Actor", each.moment, margin_facts(each.margins)) for each in apart if each.moment]
    entries = _add_replays(episode, folder, replays, gallery)
    whole = whole_clip(episode)
    gallery.add_clip("episode", road_map, packed(whole))
    pins = [
        Pin(entry.number, entry.anchor, entry.tone, each.moment.x, each.moment.y)
        for each, entry in zip(replays, entries, strict=True)
        if each.series == "Collision"
    ]
    context: dict[str, Any] = {
        "summary": summary,
        "facts": episode_facts(summary),
        "worst": margin_facts((findings and findings["margins"]) or {}),
        "notes": episode_notes([summary], episode.route, whole_routes="scenario" not in summary),
        "flags": flag_values(episode.settings),
        "overview": map_overview(road_map, [episode.route.points] if episode.route else [], pins),
        "gallery": gallery,
        "shown_s": whole.times[-1],
        "own_count": len(own),
        "counts": {"Collision": len(own) + len(others), "Violation": len(violations), "Near miss": len(misses)},
        "near_misses": [miss for _, miss in misses],
        "margins": MARGINS,
        "actors": [(actor, [entries[place] for place in _first_with(actor, replays)]) for actor in actors],
        "event_counts": Counter(event["kind"] for event in episode.events),
        "commands": episode_commands(folder),
    }
    write_page(folder / REPORT_FILE, __package__, "episode.html", context)


def _first_with(actor: NamedActor, replays: list[_Replay]) -> list[int]:
    """The index of the first replay that shows the actor with the stack, if there is one."""
    pair = actor.moment.actors if actor.moment else None
    return [place for place, each in enumerate(replays) if each.moment.actors == pair][:1]


def _add_replays(
    episode: EpisodeRecord, folder: Path, replays: list[_Replay], gallery: ReplayGallery
) -> list[ReplayEntry]:
    numbers, clips = Counter[str](), moment_clips(episode, [each.moment for each in replays])
    for (series, moment, facts), clip in zip(replays, clips, strict=True):
        numbers[series] += 1
        moment, anchor = with_speeds(moment, clip), f"{series.lower().replace(' ', '-')}-{numbers[series]}"
        names, said = [clip.tracks[actor].caption for actor in clip.focus], f"After {moment.t:.1f} s"
        where = name_place(episode.road_map, moment.place, moment.x, moment.y)
        if len(names) > 1:
            has_stack = episode.route and EGO_ID in clip.focus
            facts = facts | ({"Met": names[1]} if has_stack else {"Between": " and ".join(names)})
            where = f"with {names[1]}" if series == "Actor" else where
            said += f", between {' and '.join(clip.tracks[actor].name for actor in clip.focus)}"
        said += f" · {severity_words(moment)}" if moment.is_collision else ""
        commands = episode_commands(folder, moment.t)
        entry = moment_entry(anchor, series, numbers[series], moment, where, facts, commands)
        gallery.entries.append(replace(entry, summary=said))
        gallery.add_clip(anchor, episode.road_map, packed(clip))
    return gallery.entries
