"""The radio and the tracker in ordinary episodes: `--peers` and `--uncertainty`."""
