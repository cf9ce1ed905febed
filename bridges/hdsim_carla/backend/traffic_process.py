"""The loop of `hdsim carla traffic`: drives background traffic in a world that another client ticks."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from hdsim_carla.backend.connection import CONNECT_TIMEOUT, CarlaConnection
from hdsim_carla.backend.traffic import CarlaTraffic
from hdsim_sim.console import say
from hdsim_sim.flags import settings_from_flags

POLL_SECONDS = 0.02  # s; a frame that comes just before a wait is noticed after it
REPORT_EVERY = 10.0  # s of wall time
TOO_LATE = 0.05  # share of the steps


def _lateness(counts: Mapping[str, int]) -> str:
    late, steps = counts["late"] + counts["missed"], max(counts["ticks"] + counts["missed"], 1)
    advice = " The world ticks too fast for a separate process: call CarlaTraffic.tick from its owner."
    return f"Controls were late in {late:,} of {steps:,} steps.{advice * (late > TOO_LATE * steps)}"


def follow_world(connection: CarlaConnection, duration: float | None, flags: Mapping[str, Any]) -> dict[str, int]:
    """Until Ctrl-C, or for `duration` simulated seconds. A world may stand still for as long as its server answers."""
    settings_from_flags({"duration": duration})
    with CarlaTraffic(connection.client, **flags) as traffic, suppress(KeyboardInterrupt):
        seen, worlds, late, asked_at, told_at = None, 0, 0, time.monotonic(), time.monotonic()
        counts = traffic.counts
        while duration is None or traffic.seconds < duration:
            with connection.doing("giving its state"):
                world = connection.client.get_world()
                if (now := (world.id, world.get_snapshot().frame)) == seen:
                    if time.monotonic() - asked_at > CONNECT_TIMEOUT:
                        connection.client.get_server_version()
                        asked_at = time.monotonic()
                    with suppress(RuntimeError):
                        world.wait_for_tick(POLL_SECONDS)
                    continue
            seen = now
            traffic.tick()
            if counts["worlds"] > worlds:
                say("Attached to the new world." if worlds else "Attached. Ctrl-C ends it.")
                worlds = counts["worlds"]
            if counts["late"] + counts["missed"] > late and time.monotonic() - told_at > REPORT_EVERY:
                say(_lateness(counts))
                late, told_at = counts["late"] + counts["missed"], time.monotonic()
    say(f"Adopted: {counts['adopted']}. Collisions: {counts['collisions']}. {_lateness(counts)}")
    return dict(counts)
