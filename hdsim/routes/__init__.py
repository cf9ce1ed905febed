"""Route planning for the ego: routes are generated, or read from CARLA Leaderboard files."""
