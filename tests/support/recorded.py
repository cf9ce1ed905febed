"""Staged episodes on a straight road, saved as folders, and campaigns made of them."""

import json
import shutil

from hdsim.engine.kinds import EGO_ID
from hdsim_drivers.perception.program import Edit, Program
from hdsim_sim.ego import ego_body
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Enter, Lapse
from support import campaigns, scenes
from support.episodes import explain_failure, run_and_save, write_findings

GLANCING = "=<img src=x onerror=alert(1)></script>"  # a style's name is its user's text
LAPSE_START = 1.0  # s


def record(folder, road_map, timeline, programs, route=None, **settings):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "road.xodr").write_text(road_map.opendrive)
    chosen = EpisodeSettings(map=str(folder / "road.xodr"), signals="map", vehicles=4, **settings)
    run_and_save(EpisodeSpec(chosen, route, tuple(timeline), programs), folder)
    return SavedEpisode(folder)


def rear_ended(folder, **settings):
    """Car 1 follows the stack at its speed and looks away. The stack slows for the obstacle 2, and is hit."""
    road_map, body = scenes.straight(length=500), ego_body(EpisodeSettings().ego)
    route = scenes.route_along(road_map, [scenes.lane_at(road_map, 1.0, 0.0)], start=60)
    timeline = [
        Enter(0, EGO_ID, body, scenes.east(60.0, scenes.LIMIT), None),
        Enter(0, 1, scenes.CAR, scenes.east(32.0, scenes.LIMIT), GLANCING),
        Enter(0, 2, scenes.OBSTACLE, scenes.east(135.0), None),
        Lapse(round(LAPSE_START / settings.get("dt", 0.1)), 1, 12.0),
    ]
    program = Program(attention=(Edit(kind="glance", amount=1.0),), personality=(Edit(kind="distance", amount=0.5),))
    episode = record(folder, road_map, timeline, {GLANCING: program}, route, stack="basic", duration=14, **settings)
    write_findings(episode)
    explain_failure(folder, 0)
    return episode


def campaign_row(episode, campaign, key, *changes, **fields):
    """Copies a judged episode into a campaign. It is listed with a failure for each dictionary of changes."""
    row = campaigns.row(key)
    shutil.copytree(episode.folder, campaign / row["path"])
    findings = json.loads((episode.folder / "findings.json").read_text())
    found = next(iter(findings["failures"]), {"cause": None})
    found |= {"cause": found["cause"] and found["cause"]["text"], "cause_detail": found["cause"]}
    failures = [found | {"id": f"{key}{number}"} | change for number, change in enumerate(changes)]
    known = {"map": "road", "failures": failures, "status": "collided" if failures else "completed"}
    return row | {"distance_m": 100.0} | known | fields


def campaign_document(*rows, mode="search", **fields):
    flags = {"stack": "basic", "vehicles": 4, "weather": "clear", "rules": "1.0", "seed": 0, "repeats": 1}
    return campaigns.document(*rows, mode=mode, **flags) | fields
