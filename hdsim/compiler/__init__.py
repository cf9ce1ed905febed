"""What hdsim adds to numba. Everything that depends on its internals is in this package."""
