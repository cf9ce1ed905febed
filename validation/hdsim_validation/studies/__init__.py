"""Validation studies of the simulator itself: `hdsim study`. `registry` names them all, and each has a `run`."""
