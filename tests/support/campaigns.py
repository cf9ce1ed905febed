"""Campaign documents, built by hand."""

import json

from hdsim_sim.settings import EpisodeSettings


def failure(id="f0", type="cut_in", place="7", verdict="at_fault", t=5.0, other=3):
    met = {"t": t, "x": 0.0, "y": 0.0, "place": place, "other": other, "other_kind": "car", "other_style": "normal"}
    evidence = {"text": "It was judged.", "rule": None, "hazard_t": None, "last_takeover_t": None}
    judged = {"verdict": verdict, "to_fix": verdict != "unavoidable", "evidence": evidence, "group": type}
    return {"id": id, "type": type, "closing_speed": 5.0, "cause": None, "cause_detail": None} | met | judged


def violation(kind, place="7", x=0.0):
    return {"kind": kind, "t": 5.0, "x": x, "y": 0.0, "place": place, "text": f"The stack was seen to {kind}."}


def row(key, *failures, status=None, **fields):
    """Like those of 0.1, it lists no violations unless it is given some."""
    status = status or ("collided" if failures else "completed")
    return {
        "key": key,
        "path": f"episodes/{key}",
        "map": "town",
        "traffic": "mixed",
        "route": key,
        "repeat": 0,
        "seed": 1,
        "status": status,
        "simulated_s": failures[-1]["t"] if status == "collided" else 20.0,
        "driving_score": {"completed": 100.0, "simulator_error": None}.get(status, 40.0),
        "failures": list(failures),
        "infractions": {},
        "near_misses": [],
        "styles": {},
        **dict.fromkeys(("route_completion", "distance_m", "margins", "blocked_by", "trace_hash", "error")),
    } | fields


def summary():
    """The least that an episode.json holds."""
    return {
        "format": 1,
        "status": "simulator_error",
        "error": "",
        "seed": 0,
        "settings": EpisodeSettings().model_dump(),
    }


def document(*rows, mode="routes", **flags):
    plain = {"command": "hdsim stress", "notes": [], "llm_usage": None, "gate": None, "traffics": []}
    return plain | {"format": 1, "mode": mode, "flags": {"rules": "1.0"} | flags, "episodes": list(rows)}


def saved(folder, *rows, **options):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "campaign.json").write_text(json.dumps(document(*rows, **options)))
    return folder
