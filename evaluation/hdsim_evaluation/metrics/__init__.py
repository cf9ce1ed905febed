"""Driving scores under the rules of the CARLA Leaderboard and its relatives."""
