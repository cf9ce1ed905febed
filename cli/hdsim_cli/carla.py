"""`hdsim carla`: drives traffic in a CARLA world, checks or cleans a server, or stands in for one."""

import json
import sys
from typing import Any

import typer

from hdsim.errors import require_extra
from hdsim_cli.help_page import App
from hdsim_cli.options import TRAFFIC_HELP, Flag, with_flags
from hdsim_cli.output import GATE_FAILED, json_text

app = App("Put hdsim's drivers in a CARLA world, or run CARLA programs on hdsim's engine.")

SERVER = ("host", "port", "carla_timeout")
TRAFFIC_FLAGS = (
    Flag("vehicles", int, "30, or 0 with --adopt", "Vehicles to add."),
    Flag("traffic", str, "normal", TRAFFIC_HELP, "MIX"),
    Flag("adopt", str, None, "Drive the cars with this role_name, or any of several with commas between.", "ROLE"),
    Flag("tm_port", int, None, "Take adopted cars off the Traffic Manager that is running at this port."),
    Flag("duration", float, None, "Simulated seconds. Without it: until Ctrl-C."),
)


@app.command()
@with_flags(*TRAFFIC_FLAGS, only=(*SERVER, "fleet", "weather", "wreck_seconds", "seed", "llm", "describe"))
def traffic(as_json: bool, duration: float | None = None, **flags: Any) -> None:
    """Drive the traffic in a CARLA world that another program ticks, in place of CARLA's Traffic Manager."""
    from hdsim_carla.backend.connection import connect_by_flags
    from hdsim_carla.backend.traffic import follow_world

    counts = follow_world(
        connect_by_flags(flags), duration, {k: v for k, v in flags.items() if k not in ("host", "port")}
    )
    if as_json:
        print(json_text({"format": 1, **counts}))


@app.command()
@with_flags(only=SERVER)
def clean(as_json: bool, **flags: Any) -> None:
    """Remove the actors that a killed run left on a CARLA server, and let its world run by itself again."""
    from hdsim_carla.backend.connection import connect_by_flags
    from hdsim_carla.backend.session import clean as clean_world

    removed = clean_world(connect_by_flags(flags))
    print(json_text({"format": 1, "removed": removed}) if as_json else f"Actors removed: {removed}.")


@app.command()
@with_flags(Flag("map", str, None, "The map to use. Without it: the server's.", "MAP"), only=(*SERVER, "seed", "dt"))
def check(as_json: bool, **flags: Any) -> None:
    """Test whether a CARLA server does everything that hdsim needs. Exit 1 if a check fails."""
    from hdsim_carla.backend.conformance import check as run_cases

    findings = []
    for finding in run_cases(**flags):
        findings.append(finding)
        line = f"{'pass' if finding.passed else 'FAIL'}  {finding.case}: {finding.measured}"
        print(line, file=sys.stderr if as_json else sys.stdout, flush=True)
    passed = all(finding.passed for finding in findings)
    if as_json:
        print(json_text({"format": 1, "passed": passed, "cases": [each._asdict() for each in findings]}))
    if not passed:
        raise typer.Exit(GATE_FAILED)


SERVE_FLAGS = (
    Flag("map", str, "town", "A built-in name, an OpenDRIVE file, or a folder of towns for load_world.", "MAP"),
    Flag("host", str, "127.0.0.1", "The address to listen on. The protocol has no login.", "HOST"),
    Flag("port", int, 2000, "The port to listen on. 0 picks a free one."),
    Flag("vehicles", int, 0, "How many of hdsim's own drivers to add. They react to clients' actors."),
    Flag("traffic", str, "normal", TRAFFIC_HELP, "MIX"),
    Flag("engine_scale", float, 1.0, "Multiplies the engine force of clients' vehicles."),
    Flag("brake_scale", float, 1.0, "Multiplies the brake force of clients' vehicles."),
    Flag("drag_scale", float, 1.0, "Multiplies those vehicles' air drag, rolling resistance and engine braking."),
    Flag("control_delay", int, 0, "Ticks before a client's control takes effect.", "TICKS"),
)


@app.command()
@with_flags(
    *SERVE_FLAGS, only=("signals", "fleet", "pedestrians", "parked", "wreck_seconds", "seed", "llm", "describe")
)
def serve(as_json: bool, **flags: Any) -> None:
    """Stand in for a CARLA server with hdsim's own engine, for programs that use CARLA's 0.9.16 client."""
    require_extra("hdsim carla serve", "carla", "msgpack")
    from hdsim_carla.server.api import serve as serve_until_stopped

    def announce(map_name: str, host: str, port: int) -> None:
        document = {"format": 1, "map": map_name, "host": host, "port": port}
        print(json.dumps(document) if as_json else f"Serving {map_name} on {host}:{port}", flush=True)

    serve_until_stopped(announce, **flags)
