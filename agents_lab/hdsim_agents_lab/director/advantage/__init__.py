"""Process rewards for the director's steps: progress advantage, implicit PRMs, and `hdsim lab advantage`."""
