"""The `hdsim` command."""
