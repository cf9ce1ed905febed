"""V2V queries and uncertainty tracking in ordinary episodes: the hooks behind `--peers` and `--uncertainty`."""
