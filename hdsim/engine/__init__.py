"""The embedded world: vehicle dynamics, lights and collisions."""
