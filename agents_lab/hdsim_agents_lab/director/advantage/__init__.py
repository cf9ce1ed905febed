"""Scoring the director's steps without simulating them: progress advantage, implicit reward models and baselines."""
