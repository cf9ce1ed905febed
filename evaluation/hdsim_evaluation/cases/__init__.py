"""Failures as regression tests: shrunk, saved, and run again against any stack."""
