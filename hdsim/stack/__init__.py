"""The interface between hdsim and the driving stack under test: observations, controls, loading and isolation."""
