"""Study: whether CARLA's Traffic Manager drives properly on `hdsim carla serve`, and how fast that server is."""

from statistics import median

from hdsim.errors import InputError
from hdsim_validation.runner import StudyOptions, StudyResult, Target, never, tabulate
from hdsim_validation.studies.interfaces.carla_scripts import run_script, why_unavailable

DRIVERS, MIN_RATE = 70, 500.0  # drivers on the server, and the least ticks a second
AUTOPILOTS = 20
MOST_OFFSET = 0.8  # m from the centre, within which a car's wheels are in a lane of 3.5 m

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


def run(options: StudyOptions) -> StudyResult:
    if reason := why_unavailable(isolated=True):
        raise InputError(reason)
    flags = ["--map", options.map, "--seed", str(options.seed)]
    timings = run_script("rate", [*flags, "--vehicles", str(DRIVERS)], *[{"ticks": 500 if options.quick else 5000}] * 3)
    drive = {"vehicles": AUTOPILOTS, "seconds": 30.0 if options.quick else 300.0, "seed": options.seed}
    blind = drive | {"seconds": 30.0, "ignore_lights": True}
    usual, control = run_script("autopilot", flags, drive | {"ignore_lights": False}, blind)

    traffic = [["Traffic Manager", f"{drive['seconds']:g} s", "30 s, told to ignore lights"]]
    traffic += [[label, format(usual[key], form), format(control[key], form)] for key, (label, form) in _ROWS.items()]
    columns = {"Vehicles": "{vehicles}", "Ticks a second": "{ticks_per_s:,.0f}"}
    columns |= {"Server's CPU, ms a tick": "{server_cpu_ms:.2f}", "Client's CPU, ms a tick": "{client_cpu_ms:.2f}"}
    rate, offset = median(each["ticks_per_s"] for each in timings), usual["offset_p99"]
    targets = [
        never("vehicle off its lane or in an oncoming one", int(usual["off_lane"] + usual["wrong_way"])),
        Target(f"99% of samples are within {MOST_OFFSET} m of the centre", f"{offset:.2f} m", offset < MOST_OFFSET),
        never("entry on red", int(usual["red_entries"])),
        Target("vehicles stop at red lights", str(usual["red_stops"]), usual["red_stops"] > 0),
        Target("those told to ignore lights are caught", str(control["red_entries"]), control["red_entries"] > 0),
        Target(f"a client among {DRIVERS} drivers gets {MIN_RATE:g} ticks a second", f"{rate:,.0f}", rate >= MIN_RATE),
    ]
    results = {"map": options.map, "autopilot": usual, "control": control, "timings": timings}
    return StudyResult(results, [traffic, tabulate(timings, columns)], targets)
