"""Routes for the stack's vehicle: generated, or read from Leaderboard files."""
