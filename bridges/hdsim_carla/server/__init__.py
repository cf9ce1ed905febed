"""A CARLA-compatible server on the embedded engine, with no rendering: `hdsim carla serve`."""
