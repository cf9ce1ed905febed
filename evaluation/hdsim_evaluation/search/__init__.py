"""Falsification: searching short encounters, or the ranges of logical scenarios, for failures of the stack."""
