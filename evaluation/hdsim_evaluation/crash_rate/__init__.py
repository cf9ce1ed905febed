"""A stack's collisions per million km, estimated by importance sampling over drivers' lapses."""
