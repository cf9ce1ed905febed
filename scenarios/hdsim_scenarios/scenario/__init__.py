"""Scenario files, the catalogue, and the door through which other kinds of scenario come."""
