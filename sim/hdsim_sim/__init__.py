"""The simulator: runs, records and replays one episode."""
