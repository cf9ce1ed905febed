"""`hdsim carla serve`: CARLA's protocol, spoken by the embedded engine."""
