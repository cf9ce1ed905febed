"""What a step earns."""

from hdsim.engine.state import COLLISION, EVENT_NAMES, RED_LIGHT, STOP_INFRACTION
from hdsim.jit import Table

PER_METRE = 0.1
PENALTIES = {"collision": -10.0, "deviated": -10.0, "red_light": -3.0, "stop_infraction": -2.0}

_NOTHING = dict.fromkeys(PENALTIES, 0.0)


def reward_terms(
    actor: int, gained: float, outside: bool, speed: float, limit: float, deviated: bool, events: Table
) -> dict[str, float]:
    """The reward is their sum. `gained` is metres of progress, which cost what they would earn if `outside` lanes."""
    worth = -abs(gained) if outside else gained * min(limit / max(speed, 1e-9), 1.0)
    terms = {"progress": PER_METRE * worth, **_NOTHING}
    if deviated:
        terms["deviated"] = PENALTIES["deviated"]
    for kind, first, second in events[["kind", "actor", "detail"]].tolist() if len(events) else ():
        if actor == first if kind in (RED_LIGHT, STOP_INFRACTION) else kind == COLLISION and actor in (first, second):
            terms[EVENT_NAMES[kind]] += PENALTIES[EVENT_NAMES[kind]]
    return terms
