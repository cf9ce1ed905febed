"""hdsim as a simulator for the driving domain of the Scenic language. It needs the `scenic` extra."""
