"""An episode's results and caveats in words, for pages and the terminal. Speeds are in km/h, as in verdicts."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from statistics import median
from typing import Any

from hdsim.metrics.comfort import BOUNDS
from hdsim.metrics.conditions import MEASURES
from hdsim.recording.documents import Jam, Review
from hdsim.routes.route import GENERATED, Route
from hdsim_drivers.llm.ledger import Usage

Summary = Mapping[str, Any]  # the content of episode.json, or the part that is needed

KMH = 3.6  # km/h in 1 m/s

MARGINS = {  # each safety margin's label and unit
    "ttc": ("Time to collision", "s"),
    "pet": ("Post-encroachment", "s"),
    "clearance": ("Clearance", "m"),
    "braking": ("Braking", "m/s²"),
    "rss_margin": ("RSS margin", "m"),
}


def episode_facts(summary: Summary) -> dict[str, str]:
    facts = {
        "Status": summary["status"].replace("_", " "),
        "Simulated": f"{summary['simulated_s']:.1f} s",
        "Wall time": f"{summary['wall_s']:.2f} s",
        "Vehicle-steps": f"{summary['vehicle_steps']:,}",
        "Mean speed": kmh(summary["mean_speed"]),
    }
    if not summary["route"] and "collisions" in summary:
        facts["Collisions"] = str(summary["collisions"] or "none")
    if jams := summary.get("jams"):
        facts["Jams"] = f"{len(jams)}; the longest is {_jam_text(max(jams, key=itemgetter('seconds')))}"
    if measures := summary.get("measures"):
        counts = [f"{count} {key.replace('_', ' ')}" for key, count in measures["infractions"].items() if count]
        facts["Route completed"] = f"{measures['route_completion']:.1f}% of {summary['route']['length']:,.0f} m"
        facts["Speeding"] = f"{measures['speeding_s']:.1f} s"
        facts["Infractions"] = ", ".join(counts) or "none"
    if review := summary.get("review"):
        facts |= _review_facts(review)
    if scenario := summary.get("scenario"):
        met = {True: " (its encounter happened)", False: " (its encounter did not happen)", None: ""}
        facts["Scenario"] = scenario["name"] + met[scenario.get("encountered")]
        if values := scenario.get("values"):
            facts["Drawn"] = ", ".join(f"{name} = {value}" for name, value in values.items())
        if conditions := scenario.get("conditions"):
            unmet = [condition["text"] for condition in conditions if not condition["passed"]]
            facts["Conditions"] = f"FAILED: {'; '.join(unmet)}" if unmet else f"{len(conditions)} passed"
    if use := summary.get("llm"):
        facts["Model's choices"] = str(Usage(*(use[name] for name in Usage._fields)))
    return facts


def _jam_text(jam: Jam) -> str:
    where = f"x={jam['x']:.0f}, y={jam['y']:.0f}" + (f", on road or junction {jam['place']}" if jam["place"] else "")
    return f"at {where}: {jam['vehicles']} waiting, from {jam['t']:.0f} s for {jam['seconds']:.0f} s"


def _review_facts(review: Review) -> dict[str, str]:
    kinds = Counter(each["kind"].replace("_", " ") for each in review["violations"])
    facts = {"Violations": ", ".join(f"{count} {kind}" for kind, count in kinds.items()) or "none"}
    if progress := review["progress"]:
        own, reference = progress["distance_m"], progress["reference_m"]
        facts["Progress"] = f"{own:,.0f} m, where the reference driver makes {reference:,.0f} m"
    if comfort := review["comfort"]:
        exceeded = {name: dict(comfort)[name] for name in BOUNDS if name in comfort["exceeded"]}
        over = (f"{name.replace('_', ' ')} {peak:g}{MEASURES[name]}" for name, peak in exceeded.items())
        facts["Comfort"] = "comfortable" if comfort["comfortable"] else f"uncomfortable: {', '.join(over)}"
    return facts


def _carla_notes(runs: Sequence[dict[str, Any]]) -> list[str]:
    if not runs:
        return []
    notes = [
        "This ran in CARLA, which does not repeat exactly. Whether a crash was avoidable is judged against the "
        "others' recorded paths, and causes are not proven: the drivers' errors that were at work are listed."
    ]
    if lights := max(run["unmatched_lights"] for run in runs):
        notes.append(f"CARLA has no light for {lights} of the map's signals. Drivers obeyed them, unseen by cameras.")
    if unseen := max(run["unseen_actors"] for run in runs):
        notes.append(f"Up to {unseen} actors of other programs were too many to be shown to the drivers.")
    return notes


def _monitor_notes(watched: Sequence[dict[str, Any]], hand_over: bool) -> list[str]:
    if not watched:
        return []
    crashed = [each for each in watched if each["impact_t"] is not None]
    warnings = [each["impact_t"] - each["alarm_t"] for each in crashed if each["alarm_t"] is not None]
    others = sum(each["alarm_t"] is not None for each in watched) - len(warnings)
    early = f", a median of {median(warnings):.1f} s before it," if warnings else ""
    note = (
        f"The monitor's alarm came in {len(warnings)} of {len(crashed)} episodes with a collision{early} "
        f"and in {others} of {len(watched) - len(crashed)} without."
    )
    return [note + " From each alarm on `careful` drove, and its driving is judged as the stack's." * hand_over]


def episode_notes(summaries: Collection[Summary], route: Route | None, whole_routes: bool = True) -> list[str]:
    """What a reader must know before trusting the figures of episodes that share their settings."""
    notes = []
    settings = next(iter(summaries))["settings"]
    if whole_routes and route and route.source != GENERATED:
        notes.append(
            "Only the positions of the route file are used. Its scripted scenarios are not run, "
            "so the score is not comparable with the Leaderboard's."
        )
    if whole_routes and settings["stack"] and settings["after_collision"] == "stop":
        notes.append(
            "The stack's first collision ends its episode, and the rest of the route is lost. "
            "The Leaderboard drives on: use --after-collision continue to compare with published scores."
        )
    if settings["stack"] and settings["sensors"]["ground_truth"]:
        notes.append("The stack was given ground truth: no occlusion, noise, dropouts, latency or weather.")
    notes += _carla_notes([each["carla"] for each in summaries if "carla" in each])
    monitored = [each["monitor"] for each in summaries if "monitor" in each]
    notes += _monitor_notes(monitored, settings.get("hand_over", False))
    if jammed := [each["jams"] for each in summaries if "jams" in each]:
        longest = max(chain(*jammed), key=itemgetter("seconds"))
        notes.append(f"Traffic jammed in {len(jammed)} of {len(summaries)} episodes, for longest {_jam_text(longest)}.")
    uses = [each["llm"] for each in summaries if each.get("llm")]
    if rejected := sum(use["rejected"] for use in uses):
        notes.append(
            f"Of the model's replies about outside text, {rejected} were rejected: the controller chose instead."
        )
    if failures := [use["fallback"] for use in uses if use["fallback"]]:
        notes.append(
            f"In {len(failures)} of {len(summaries)} episodes the model failed, and from then on the controller made "
            f"the deliberating drivers' choices (--llm-fallback). {failures[0]}"
        )
    notes += dict.fromkeys(note for each in summaries for note in each.get("style_notes", ()))
    notes += dict.fromkeys(note for each in summaries for note in each.get("scenario", {}).get("notes", ()))
    notes += dict.fromkeys(note for each in summaries for note in (each.get("route") or {}).get("notes", ()))
    map_notes = (f"{each['map']['name']}: {note}" for each in summaries for note in each["map"]["notes"])
    return [*notes, *dict.fromkeys(map_notes)]


def kmh(speed: float) -> str:
    return f"{abs(speed) * KMH:.0f} km/h"


def metres(gap: float) -> str:
    """A gap as text, with two decimals below 1 m, so that a few centimetres do not read as none."""
    return f"{gap:.2f} m" if gap < 1.0 else f"{gap:.1f} m"


def margin_facts(margins: Mapping[str, Any]) -> dict[str, str]:
    """The margins that apply, in words, by name."""
    known = {key: value for key in MARGINS if (value := margins.get(key)) is not None}
    return {MARGINS[key][0]: margin_figure(key, value) + f" {MARGINS[key][1]}" for key, value in known.items()}


def margin_figure(key: str, value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}" if key == "clearance" and 0.0 < value < 1.0 else f"{value:.1f}"
