"""Many episodes of one stack, compared across kinds of traffic."""
