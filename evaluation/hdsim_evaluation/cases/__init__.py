"""Regression cases: failures shrunk to minimal scenarios, which can be run again against any stack."""
