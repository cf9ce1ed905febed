"""Campaign documents, built by hand."""

import json

from hdsim_sim.settings import EpisodeSettings


def failure(id="f0", type="cut_in", place="7", verdict="at_fault", t=5.0, other=3):
    return {"id": id, "type": type, "place": place, "verdict": verdict, "cause": None, "t": t, "other": other}


def violation(kind, place="7", x=0.0):
    return {"kind": kind, "t": 5.0, "x": x, "y": 0.0, "place": place, "text": f"The stack was seen to {kind}."}


def row(key, *failures, status=None, **fields):
    status = status or ("collided" if failures else "completed")
    return {
        "key": key,
        "path": f"episodes/{key}",
        "map": "town",
        "traffic": "mixed",
        "route": key,
        "seed": 1,
        "status": status,
        "simulated_s": failures[-1]["t"] if status == "collided" else 20.0,
        "driving_score": {"completed": 100.0, "simulator_error": None}.get(status, 40.0),
        "failures": list(failures),
        "blocked_by": None,
        "error": None,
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
    return {"format": 1, "mode": mode, "flags": {"rules": "1.0"} | flags, "gate": None, "episodes": list(rows)}


def saved(folder, *rows, **options):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "campaign.json").write_text(json.dumps(document(*rows, **options)))
    return folder
