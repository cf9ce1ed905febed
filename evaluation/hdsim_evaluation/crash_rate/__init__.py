"""A stack's collisions per million km, by making lapses more frequent where they matter."""
