"""Studies of the scenario catalogue, and of scenarios that are written from a sentence."""
