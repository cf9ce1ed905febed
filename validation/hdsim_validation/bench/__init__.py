"""Benchmarks of the simulator's speed, beside other simulators, and of its memory: `hdsim bench`."""
