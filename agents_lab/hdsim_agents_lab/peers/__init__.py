"""Which other driver (peer) should a driver ask by radio whether the road is clear? A contextual bandit problem."""
