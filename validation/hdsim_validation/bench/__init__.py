"""`hdsim bench`: how fast the simulator is, beside its peers, and how much memory it takes."""
