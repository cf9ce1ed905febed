"""How near each driver of an encounter came to the stack: what guides a search."""

import math
from collections.abc import Mapping
from typing import Any

from hdsim.jit import Table
from hdsim.measures.margins import pose_margins
from hdsim_scenarios.cockpit import EGO_ID

MEASURES = ("clearance", "ttc", "closing_speed", "pet", "pet_angle")


def approaches(poses: Mapping[int, Table], dt: float) -> list[dict[str, Any]]:
    """From every actor's poses. A measure that does not apply is None."""
    found = {actor: pose_margins(poses[EGO_ID], poses[actor], dt)._asdict() for actor in poses if actor != EGO_ID}
    return [
        {"actor": actor} | {name: round(each[name], 3) if math.isfinite(each[name]) else None for name in MEASURES}
        for actor, each in found.items()
    ]
