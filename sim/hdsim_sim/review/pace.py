"""How long the stack took over a route that it completed, against the reference driver."""

import numpy as np

from hdsim_sim.review.drive import EgoDrive
from hdsim_sim.review.excuses import GAP_NEEDED, QUEUEING, at_a_light, in_traffic, widened
from hdsim_sim.review.reference import Reference

GLANCE = 1.0  # s between looks at the traffic
REGAINING = 10.0  # s after being held, in which it may be getting back to speed
CHANGING_SPEED = 0.2  # m/s²


def time_ratio(drive: EgoDrive, reference: Reference) -> float:
    """The stack's time over that of the reference alone. Where lights or traffic held it, it loses no time."""
    needed = np.diff(reference.times_alone(), prepend=0.0)  # s, for the metres of each sample
    taken = np.diff(drive.t, prepend=drive.t[0])
    glances = np.arange(len(taken)) % max(drive.samples(GLANCE), 1) == 0
    held = at_a_light(drive) | widened(drive, in_traffic(drive, glances), GLANCE, GLANCE)
    accel, waits = np.gradient(drive.speed, drive.step), np.abs(drive.speed) < QUEUEING / 2
    held |= widened(drive, held, GAP_NEEDED, 0.0) & (waits | (accel < -CHANGING_SPEED))
    held |= widened(drive, held, 0.0, REGAINING) & (accel > CHANGING_SPEED)
    return float(np.where(held, needed, taken).sum() / max(needed.sum(), drive.step))
