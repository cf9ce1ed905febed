"""The blind-spot task: in each round one driver of a fleet must go or wait, while trucks hide the traffic from it."""
