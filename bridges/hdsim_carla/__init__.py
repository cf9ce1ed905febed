"""The bridge to CARLA: a backend, a runner of Leaderboard agents, and a CARLA-compatible server."""
