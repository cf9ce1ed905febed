"""Runs all checks of the stack's drive, and gathers their results as `review` in episode.json."""

from operator import itemgetter
from typing import Any

import numpy as np

from hdsim.metrics.comfort import comfort
from hdsim_sim.review import traffic_law
from hdsim_sim.review.drive import AFTER_IMPACT, DriveLog, EgoDrive
from hdsim_sim.review.reference import ReferenceDriver
from hdsim_sim.review.stalls import Stalls
from hdsim_sim.settings import SCRIPT
from hdsim_sim.simulation import Simulation

HOLDING_BACK = ("stall", "needless_braking", "off_route")  # with one of these, lasting an episode does not complete it
NOTHING_FOUND: dict[str, Any] = {"violations": [], "progress": None, "comfort": None, "blocked_by": None}
LARGEST_WORLD = 500  # actors; the reference drives the whole of a larger one only if the stack has a violation


def review_drive(simulation: Simulation, log: DriveLog, events: list[dict[str, Any]], status: str) -> dict[str, Any]:
    """Review an episode with a stack, once it is over. `events` are those of its `EventLog`."""
    drive = EgoDrive(simulation, log, events)
    track, dt = drive.track, simulation.settings.dt
    speeds = {
        "top_speed": np.abs(track["speed"]).max(initial=0.0),
        "final_speed": track["speed"][-1] if len(track) else 0.0,
        "peak_braking": (-track["accel"]).max(initial=0.0),
    }
    found = NOTHING_FOUND | {name: round(float(value), 3) + 0.0 for name, value in speeds.items()}
    if len(drive.t) < 2 or status == "simulator_error" or simulation.settings.stack == SCRIPT:
        return found
    reference, out_of_time = ReferenceDriver(simulation, drive), status in ("blocked", "timeout")
    stalls = Stalls(drive, reference)
    is_small = len(simulation.world.actors) <= LARGEST_WORLD
    reference_m = reference.distance() if out_of_time and is_small else None
    violations = stalls.stalls(reference_m)
    violations += stalls.needless_brakings(violations)
    if status == "completed":
        reference_m = drive.distance * reference.time_ratio()
    if out_of_time and any(each["kind"] == "stall" for each in violations):
        found["blocked_by"] = "stack"
    elif status == "blocked" or (out_of_time and stalls.mostly_held_up()):
        found["blocked_by"] = "traffic"
    violations += (each for each in traffic_law.lines_run(events) if not drive.is_after_impact(each["t"]))
    violations += traffic_law.speeding(drive)
    violations += traffic_law.leaving_the_lanes(drive)
    violations += traffic_law.leaving_the_route(drive, status)
    if out_of_time and violations and reference_m is None:
        reference_m = reference.distance()
    motion = {name: track[name] for name in ("heading", "speed", "accel")} | {"t": track["tick"] * dt}
    return found | {
        "violations": sorted(violations, key=itemgetter("t")),
        "progress": None if reference_m is None else _progress(drive.distance, reference_m),
        "comfort": comfort(motion, [(t - 1.5 * dt, t + AFTER_IMPACT) for t in drive.crashes]),
    }


def _progress(distance: float, reference: float) -> dict[str, float]:
    """The stack's distance against the reference driver's. The ratio is at most 1, and 1 if that drove under 1 m."""
    ratio = 1.0 if reference < 1.0 else min(distance / reference, 1.0)
    return {"distance_m": round(distance, 2), "reference_m": round(reference, 2), "ratio": round(ratio, 3)}


def conclude_scenario(review: dict[str, Any]) -> str:
    """The status of a scripted episode that ran its full time. Since its route is too long to finish, this adds
    `scenario_completion` to the review: 100%, or its progress if the stack held back."""
    if any(each["kind"] in HOLDING_BACK for each in review["violations"]):
        review["scenario_completion"] = 100.0 * review["progress"]["ratio"]
        return "timeout"
    review["scenario_completion"], review["blocked_by"] = 100.0, None
    return "completed"
