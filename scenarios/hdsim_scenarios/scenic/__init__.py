"""hdsim as a simulator for Scenic's driving domain. Every module here but `loader` needs the `scenic` extra."""
