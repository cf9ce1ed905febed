"""Failure mechanisms: how the stack went wrong in a collision, found by experiment. See `grouping.find_group`."""
