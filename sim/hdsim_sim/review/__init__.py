"""Judging the stack's whole drive, apart from its collisions: traffic law, the road, stalls, progress and comfort."""
