"""Studies of the ways in from other tools: CARLA, Scenic and Gymnasium."""
