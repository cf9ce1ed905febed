"""Study: does CARLA's own Traffic Manager drive properly on `hdsim carla serve`, and how fast is the server?"""

from pathlib import Path
from statistics import median

from hdsim.errors import InputError
from hdsim_validation.runner import Gate, Options, StudyResult, never
from hdsim_validation.studies.interfaces.carla_trials import run_trial, why_not

DRIVERS, LEAST_RATE = 70, 500.0  # ticks a second
AUTOPILOTS = 20
LANE_TOLERANCE = 0.8  # m from the centre, within which a car's wheels are in a lane of 3.5 m

_ROWS = {
    "km": ("Distance, km", ".1f"),
    "least_m": ("Least of any vehicle, m", ".0f"),
    "offset_median": ("From the lane's centre outside junctions: median, m", ".3f"),
    "offset_p99": ("99th percentile, m", ".2f"),
    "offset_max": ("most, m", ".2f"),
    "samples": ("Samples", ","),
    "off_lane": ("with the vehicle's middle on no lane", ","),
    "wrong_way": ("in an oncoming lane", ","),
    "lit_entries": ("Entries of a junction at a light", ","),
    "red_entries": ("on red, by the vehicle's middle", ","),
    "red_noses": ("on red, by its front", ","),
    "red_stops": ("Stops as the first at a red light", ","),
    "collisions": ("Pairs that collided", ","),
}


def run(options: Options, folder: Path) -> StudyResult:
    if reason := why_not(isolated=True):
        raise InputError(reason)
    flags = ["--map", options.map, "--seed", str(options.seed)]
    timings = run_trial("rate", [*flags, "--vehicles", str(DRIVERS)], *[{"ticks": 500 if options.quick else 5000}] * 3)
    drive = {"vehicles": AUTOPILOTS, "seconds": 30.0 if options.quick else 300.0, "seed": options.seed}
    blind = drive | {"seconds": 30.0, "ignore_lights": True}
    usual, control = run_trial("autopilot", flags, drive | {"ignore_lights": False}, blind)

    traffic = [["Traffic Manager", f"{drive['seconds']:g} s", "30 s, told to ignore lights"]]
    traffic += [[label, format(usual[key], form), format(control[key], form)] for key, (label, form) in _ROWS.items()]
    speed = [["Vehicles", "Ticks a second", "Server's CPU, ms a tick", "Client's CPU, ms a tick"]]
    speed += [
        [
            str(each["vehicles"]),
            f"{each['ticks_per_s']:,.0f}",
            *(f"{each[f'{who}_cpu_ms']:.2f}" for who in ("server", "client")),
        ]
        for each in timings
    ]
    rate, offset = median(each["ticks_per_s"] for each in timings), usual["offset_p99"]
    gates = [
        never("vehicle off its lane or in an oncoming one", int(usual["off_lane"] + usual["wrong_way"])),
        Gate(f"99% of samples are within {LANE_TOLERANCE} m of the centre", f"{offset:.2f} m", offset < LANE_TOLERANCE),
        never("entry on red", int(usual["red_entries"])),
        Gate("vehicles stop at red lights", str(usual["red_stops"]), usual["red_stops"] > 0),
        Gate("those told to ignore lights are caught", str(control["red_entries"]), control["red_entries"] > 0),
        Gate(
            f"a client among {DRIVERS} drivers gets {LEAST_RATE:g} ticks a second", f"{rate:,.0f}", rate >= LEAST_RATE
        ),
    ]
    return StudyResult(
        {"map": options.map, "autopilot": usual, "control": control, "timings": timings}, [traffic, speed], gates
    )
