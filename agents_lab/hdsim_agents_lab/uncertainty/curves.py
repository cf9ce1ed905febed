"""A trajectory as the curves under a replay."""

from collections.abc import Iterator

from hdsim_agents_lab.uncertainty.tracker import Trajectory
from hdsim_sim.probes import Point

CHART, PARTS_CHART, UNIT = "Uncertainty", "Its parts, summed", "bits"


def latest_points(trajectory: Trajectory, actor: int, t: float) -> Iterator[Point]:
    """The gated total, and the three parts that add up to the plain one."""
    turns = trajectory.turns
    yield Point(t, CHART, UNIT, f"driver {actor}", "other", actor, trajectory.gated)
    for name, tone, value in (
        ("initial", "ink", trajectory.initial),
        ("action", "second", sum(each.action_nll for each in turns)),
        ("observation", "bystander", sum(each.observation_nll for each in turns)),
    ):
        yield Point(t, PARTS_CHART, UNIT, f"driver {actor}'s {name}", tone, actor, float(value))


def all_points(trajectory: Trajectory, actor: int, start: float, turn_seconds: float) -> Iterator[Point]:
    """Each turn is drawn at its end."""
    for count in range(len(trajectory.turns) + 1):
        so_far = Trajectory(trajectory.first_danger, trajectory.turns[:count])
        yield from latest_points(so_far, actor, start + count * turn_seconds)
