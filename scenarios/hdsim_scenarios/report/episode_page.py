"""report.html for an episode that is not part of a campaign."""

from collections import Counter
from pathlib import Path

from hdsim.recording.episode import Episode
from hdsim_scenarios.flags import flag_values
from hdsim_scenarios.replay import recorded_settings
from hdsim_scenarios.report.clip import moment_clips, whole_clip
from hdsim_scenarios.report.facts import episode_facts, episode_notes
from hdsim_scenarios.report.gallery import Gallery, episode_commands, moment_entry, packed
from hdsim_scenarios.report.moments import collision_moments
from hdsim_scenarios.report.overview import Pin, map_overview, name_place
from hdsim_scenarios.report.pages import write_page

MAX_TRAFFIC_REPLAYS = 24  # every collision of the stack has a replay, and this many of the others


def write_episode_report(folder: Path, path: Path) -> None:
    episode, gallery = Episode(folder), Gallery()
    summary, road_map = episode.summary, episode.road_map
    own, others = collision_moments(episode)
    shown, pins = own + others[:MAX_TRAFFIC_REPLAYS], []
    for number, (moment, clip) in enumerate(zip(shown, moment_clips(episode, shown), strict=True), 1):
        anchor, where = f"collision-{number}", name_place(road_map, moment.place, moment.x, moment.y)
        met = (clip.tracks[actor] for actor in clip.focus)
        facts = {"Between": " and ".join(f"{each.name} ({each.style})" if each.style else each.name for each in met)}
        gallery.entries.append(moment_entry(anchor, moment, where, facts, episode_commands(folder, moment.t)))
        gallery.add_clip(anchor, road_map, packed(clip))
        pins.append(Pin(number, anchor, moment.verdict or "unjudged", moment.x, moment.y))
    whole = whole_clip(episode)
    gallery.add_clip("episode", road_map, packed(whole))
    context = {
        "summary": summary,
        "facts": episode_facts(summary),
        "notes": episode_notes([summary], episode.route),
        "flags": flag_values(recorded_settings(episode)),
        "overview": map_overview(road_map, [episode.route.points] if episode.route else [], pins),
        "gallery": gallery,
        "shown_s": whole.times[-1],
        "collision_count": len(own) + len(others),
        "own_count": len(own),
        "event_counts": Counter(event["kind"] for event in episode.events),
        "commands": episode_commands(folder),
    }
    write_page(path, __package__, "episode.html", context)
