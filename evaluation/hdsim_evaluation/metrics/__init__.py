"""Metrics of a stack's episodes: the CARLA Leaderboard's driving score, near misses, and confidence intervals."""
