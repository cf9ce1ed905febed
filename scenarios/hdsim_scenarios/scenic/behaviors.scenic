"""Behaviours beyond the driving domain's: hdsim's people, and those of Scenic's CARLA model."""

from scenic.domains.driving.actions import *
from scenic.domains.driving.behaviors import FollowTrajectoryBehavior as _FollowTrajectory

from hdsim_scenarios.scenic.actions import *

behavior HumanDriver(style='normal', severity=1.0, trajectory=None, driven_for=0.0):
    """One of hdsim's drivers, who takes the wheel back after an interrupt."""
    handover = HumanDriveAction(style, severity, trajectory, driven_for)
    while True:
        take handover

behavior AutopilotBehavior(enabled=True, **options):
    take SetAutopilotAction(enabled, **options)

behavior WalkBehavior(maxSpeed=None):
    take SetWalkAction(True)

behavior WalkForwardBehavior(speed=0.5):
    take SetWalkingDirectionAction(self.heading), SetWalkingSpeedAction(speed)

behavior CrossingBehavior(reference_actor, min_speed=1, threshold=10, final_speed=None):
    """Sets off once the other is within `threshold`, at the speed that puts it in the other's path as that arrives."""
    while (distance from self to reference_actor) > threshold:
        wait
    while True:
        seen = (self.position - reference_actor.position).rotatedBy(-reference_actor.heading)
        if seen.y <= 0:
            break
        take SetSpeedAction(min(max(seen.x * reference_actor.speed / seen.y, min_speed), self.adapter.top_speed))
    take SetSpeedAction(final_speed or min_speed)

behavior FollowTrajectoryBehavior(target_speed=10, trajectory=None, turn_speed=None):
    """The domain's. If it is already at the end it brakes for a step, or a loop around it would never take one."""
    began = simulation().currentTime
    self.adapter.plan_lanes(trajectory)
    do _FollowTrajectory(target_speed, trajectory, turn_speed)
    if simulation().currentTime == began:
        take SetBrakeAction(1.0)
