"""`--stack leaderboard:AGENT.py`: an unmodified agent of the CARLA Leaderboard as the stack."""
