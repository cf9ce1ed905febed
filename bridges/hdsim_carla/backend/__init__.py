"""Our drivers in the world of a CARLA server, through the `carla` client. It keeps to calls that 0.9.15 has too."""
