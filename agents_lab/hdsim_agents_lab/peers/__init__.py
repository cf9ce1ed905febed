"""Which peer should a driver ask? Peer selection as a contextual bandit, and the study `hdsim lab explore`."""
