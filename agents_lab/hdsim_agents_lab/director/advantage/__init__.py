"""Process rewards: scoring each step of the learnt adversary, by progress advantage or an implicit reward model."""
