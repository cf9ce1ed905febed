"""Studies of the simulator itself: `hdsim study`. `registry` names them all."""
