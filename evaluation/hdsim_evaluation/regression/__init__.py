"""Regression testing: CI gates, baselines, and the comparison of two campaigns."""
