"""Runs an unmodified CARLA Leaderboard agent as the stack: `--stack leaderboard:AGENT.py`."""
