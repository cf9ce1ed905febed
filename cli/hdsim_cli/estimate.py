"""`hdsim estimate`: a stack's crash rate, by importance sampling."""

from typing import Any

from hdsim_cli.options import PANELS, ROUTES_HELP, STACK_HELP, TRAFFIC_HELP, WORKERS, Flag, with_flags
from hdsim_cli.output import json_text, print_notes

FLAGS = (
    Flag("stack", str, "basic", STACK_HELP, "STACK"),
    Flag("traffic", str, "everyday", TRAFFIC_HELP, "MIX"),
    Flag("routes", str, 64, ROUTES_HELP, "FILE_OR_COUNT"),
    Flag("km", float, 500, "Kilometres of routes to drive. Reruns with a forced lapse of attention come on top."),
    Flag("plain", bool, False, "Only count the crashes that happen (plain Monte Carlo), with no importance sampling."),
    WORKERS,
)
_PANELS = ("World", "Stack", "The stack's vehicle", "The stack's sensors")
SHARED = (*(flag.name for panel in _PANELS for flag in PANELS[panel]), "seed", "dt", "out", "overwrite")


@with_flags(*FLAGS, only=SHARED)
def estimate(as_json: bool, **flags: Any) -> None:
    """Estimate a stack's collisions per million km in everyday traffic, by verdict.

    The same command with the same --out resumes an estimate that was stopped.
    """
    from hdsim_evaluation.crash_rate.api import estimate as run_estimate
    from hdsim_evaluation.text_table import render_grid

    found = run_estimate(**flags)
    print_notes(found["notes"])
    if as_json:
        print(json_text(found))
        return
    rows = [["Collisions", "Per million km", "95% interval"]]
    for name, rate in found["per_million_km"].items():
        rows.append([name, f"{rate['mean']:,.0f}", f"{rate['low']:,.0f} to {rate['high']:,.0f}"])
    gain = f" Plain Monte Carlo would need {found['gain']:.3g} times as far." if found["gain"] else ""
    print(f"\n{render_grid(rows)}\n")
    print(f"Effective sample size: {found['effective_sample_size']:.1f}, of {found['crashes_seen']:,} crashes.")
    print(f"Simulated: {found['simulated_km']:,.0f} km, {found['km']:,.0f} of them in natural traffic.{gain}")
    print(f"Results, and replays of the crashes that were judged: {found['folder']}")
