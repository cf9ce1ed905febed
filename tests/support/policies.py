"""A hand-written policy for the learning environments, and the same as a stack."""

from hdsim_scenarios.learning import FEATURES, PolicyStack


def named(vector):
    return dict(zip(FEATURES, vector.tolist(), strict=True))


def lawful(vector):
    """Follows the route, keeps its distance, and stops for red lights and stop signs."""
    seen = named(vector)
    must_stop = seen["line_red"] or seen["line_amber"] or (seen["line_stop"] and not seen["line_stopped"])
    gap = 100 * (1 - max(seen["lead_nearness"], seen["line_nearness"] if must_stop else 0))
    wanted = min(8.0, (3 * max(gap - 3, 0)) ** 0.5)
    return 0.5 * (wanted - 50 * seen["speed"]) if wanted else -1.0, 2.5 * seen["route_5_left"]


def heedless(vector):
    """Follows the route at 10 m/s, whatever comes."""
    seen = named(vector)
    return 0.5 * (10 - 50 * seen["speed"]), 2.5 * seen["route_5_left"]


def lawful_stack():
    return PolicyStack(lawful)
