"""Studies of whole traffic: its capacity, and its freedom from faults."""
