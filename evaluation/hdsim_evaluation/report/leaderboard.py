"""Writes a campaign, or one episode, as the results JSON of the CARLA Leaderboard."""

import json
from collections import Counter
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from hdsim.errors import InputError
from hdsim.io.files import refuse_existing
from hdsim.metrics.route_monitor import BENCH2DRIVE_SECONDS, is_second_edition
from hdsim.recording.documents import RouteSummary
from hdsim.recording.files import EVENTS_FILE, SUMMARY_FILE
from hdsim_evaluation.campaign_file import campaign_folder, read_campaign
from hdsim_evaluation.metrics.driving_score import (
    MIN_SPEED,
    OUTSIDE_LANES,
    driving_score,
    episode_score,
    scored_completion,
)
from hdsim_evaluation.metrics.results_file import FORMAT
from hdsim_sim.console import say
from hdsim_sim.results_folder import CAMPAIGN_FILE
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_viewer.export.api import LEADERBOARD, output_path, saving

SCORES = {
    "score_composed": "Avg. driving score",
    "score_route": "Avg. route completion",
    "score_penalty": "Avg. infraction penalty",
}
# The label of each infraction, and the message for one of its events, where hdsim counts those.
FIRST_EDITION = {
    "collisions_pedestrian": ("Collisions with pedestrians", "Agent collided against a pedestrian"),
    "collisions_vehicle": ("Collisions with vehicles", "Agent collided against a vehicle"),
    "collisions_layout": ("Collisions with layout", "Agent collided against the layout"),
    "red_light": ("Red lights infractions", "Agent ran a red light"),
    "stop_infraction": ("Stop sign infractions", "Agent ran a stop"),
    OUTSIDE_LANES: ("Off-road infractions", ""),
    "route_dev": ("Route deviations", "Agent deviated from the route"),
    "route_timeout": ("Route timeouts", "Route timeout."),
    "vehicle_blocked": ("Agent blocked", "Agent got blocked"),
}
SECOND_EDITION = FIRST_EDITION | {
    "yield_emergency_vehicle_infractions": ("Yield emergency vehicles infractions", ""),
    "scenario_timeouts": ("Scenario timeouts", ""),
    MIN_SPEED: ("Min speed infractions", ""),
}

# The Leaderboard's status for each of hdsim's, and the infraction that goes with it.
_ENDINGS = {
    "completed": ("Completed", None),
    "collided": ("Failed", None),
    "blocked": ("Failed - Agent got blocked", "vehicle_blocked"),
    "deviated": ("Failed - Agent deviated from the route", "route_dev"),
    "timeout": ("Failed - Agent timed out", "route_timeout"),
    "stack_error": ("Failed - Agent crashed", None),
    "stack_timeout": ("Failed - Agent crashed", None),
}


def is_campaign(source: Path) -> bool:
    return source.name == CAMPAIGN_FILE or (source / CAMPAIGN_FILE).is_file()


def export_results(source: str | Path, out: str | Path | None = None, overwrite: bool = False) -> Path:
    """`source` is the folder of a campaign or an episode. Returns the file written."""
    given = Path(source).expanduser()
    folder = campaign_folder(given)
    if (folder / SUMMARY_FILE).is_file():
        episodes, total = [SavedEpisode(folder)], 1
    else:
        rows = read_campaign(given)["episodes"]
        episodes = [SavedEpisode(folder / row["path"]) for row in rows if row["status"] != "simulator_error"]
        total = len(rows)
    if not episodes or any(episode_score(each.summary) is None for each in episodes):
        raise InputError(f"'{source}' has no route that a stack drove, so there is nothing to score.")
    path = output_path(folder, LEADERBOARD, out)
    if path.resolve() in ((folder / name).resolve() for name in (CAMPAIGN_FILE, SUMMARY_FILE)):
        raise InputError(f"--out '{path}' is the file that is being exported. Choose another name.")
    refuse_existing(path, overwrite)
    document = _document(episodes, total)
    with saving(path) as scratch:
        scratch.write_text(json.dumps(document, indent=4, allow_nan=False) + "\n", encoding="utf-8")
    if len(episodes) < total:
        say(f"The simulator failed in {total - len(episodes)} of {total} episodes, which are left out.")
    return path


def _document(episodes: list[SavedEpisode], total: int) -> dict[str, Any]:
    records, repeats = [], Counter[str]()
    for index, episode in enumerate(episodes):
        rules, route = episode.summary["settings"]["rules"], _route(episode)["id"]
        second = is_second_edition(rules)
        route_id = f"RouteScenario_{route}" + f"_rep{repeats[route]}" * second
        records.append({"index": index, "route_id": route_id, **_record(episode, rules, second)})
        repeats[route] += 1
    edition = SECOND_EDITION if second else FIRST_EDITION
    overall = _global_record(records, second)
    values = [*overall["scores_mean" if second else "scores"].values(), *overall["infractions"].values()]
    failed = overall["meta"]["exceptions"] and not second
    return {
        "format": FORMAT,
        "rules": rules,
        "_checkpoint": {"global_record": overall, "progress": [len(records), total], "records": records},
        "entry_status": "Finished with agent errors" if failed else "Finished",
        "eligible": False,  # for a leaderboard: it was not run in CARLA
        "sensors": [],
        "values": [f"{value:.3f}" for value in values],
        "labels": [*SCORES.values(), *(label for label, _ in edition.values())],
    }


def _route(episode: SavedEpisode) -> RouteSummary:
    assert episode.summary["route"], "only episodes with a stack are exported"
    return episode.summary["route"]


def _record(episode: SavedEpisode, rules: str, second: bool) -> dict[str, Any]:
    summary, measures = episode.summary, episode.summary["measures"]
    completion, outside = scored_completion(summary), measures["outside_lanes_percent"]
    length = _route(episode)["length"]
    if completion != measures["route_completion"] and completion:  # of a scenario's route, the part that was asked for
        length *= measures["route_completion"] / completion
    status, ending = _ENDINGS[summary["status"]]
    if rules == "bench2drive" and ending == "route_timeout" and summary["simulated_s"] >= BENCH2DRIVE_SECONDS:
        status, ending = "Failed - TickRuntime", None
    messages: dict[str, list[str]] = {key: [] for key in (SECOND_EDITION if second else FIRST_EDITION)}
    for key, count in (measures["infractions"] | ({ending: 1} if ending else {})).items():
        places = _places(episode, key) if count else []
        messages[key] = [FIRST_EDITION[key][1] + place for place in (places if len(places) == count else [""] * count)]
    outside_m = length * completion * outside / 1e4
    if outside > 0:  # the text is the only record of these sizes, so it holds every digit that a score needs
        share = f"{outside:.9f}% of the completed route"
        messages[OUTSIDE_LANES] = [f"Agent went outside its route lanes for about {outside_m:.3f} meters ({share})"]
    if second:
        percents = measures["min_speed_percents"]
        messages[MIN_SPEED] = [f"Average speed is {each:.9f}% of the surrounding traffic's one" for each in percents]
    count = sum(map(len, messages.values()))
    penalty = driving_score(100.0, measures["infractions"], outside, measures["min_speed_percents"], rules) / 100
    return {
        "status": "Perfect" if second and status == "Completed" and not count else status,
        **({"num_infractions": count} if second else {}),
        "infractions": messages,
        "scores": {"score_route": completion, "score_penalty": penalty, "score_composed": completion * penalty},
        "meta": {"route_length": length, "duration_game": summary["simulated_s"], "duration_system": summary["wall_s"]},
        "town_name": summary["map"]["name"],
        "hdsim": {
            "episode": episode.folder.resolve().name,
            "traffic": summary["settings"]["traffic"],
            "seed": summary["seed"],
            "status": summary["status"],
            "outside_lanes_m": outside_m,
        },
    }


def _places(episode: SavedEpisode, key: str) -> list[str]:
    """Where each infraction of one kind was, in CARLA's frame. An episode that was not recorded does not say."""
    if not (episode.folder / EVENTS_FILE).is_file():
        return []
    found = (event for event in episode.events if _infraction_of(event) == key and event.get("scored", True))
    return [f" at (x={event['x']:.3f}, y={0.0 - event['y']:.3f})" for event in found if "place" in event]


def _infraction_of(event: dict[str, Any]) -> str:
    if event.get("scenery"):
        return "collisions_layout"
    if event["kind"] == "collision" and "type" in event:  # only the stack's have one
        return "collisions_pedestrian" if event["type"] == "pedestrian" else "collisions_vehicle"
    return event["kind"]


def _global_record(records: list[dict[str, Any]], second: bool) -> dict[str, Any]:
    """Rates are all events over all distance under either edition."""
    km = sum(record["meta"]["route_length"] * record["scores"]["score_route"] for record in records) / 1e5
    keys = SECOND_EDITION if second else FIRST_EDITION
    rates = {key: sum(len(record["infractions"][key]) for record in records) / max(km, 0.001) for key in keys}
    outside_km = sum(record["hdsim"]["outside_lanes_m"] for record in records) / 1000
    rates |= {OUTSIDE_LANES: outside_km} if second else {}
    scores = {name: [record["scores"][name] for record in records] for name in SCORES}
    failed = [[each["route_id"], each["index"], each["status"]] for each in records if "Failed" in each["status"]]
    totals = {name: sum(record["meta"][name] for record in records) for name in records[0]["meta"]}
    return {
        "index": -1,
        "route_id": -1,
        "status": "Failed" if failed else "Completed",
        "infractions": rates,
        "scores_mean" if second else "scores": {name: fmean(values) for name, values in scores.items()},
        "scores_std_dev": {name: stdev(values) if len(values) > 1 else 0 for name, values in scores.items()},
        "meta": {"total_length": totals.pop("route_length"), **totals, "exceptions": failed},
    }
