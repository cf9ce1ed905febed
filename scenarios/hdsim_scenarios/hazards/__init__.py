"""The scripted hazards of a search: road users whose motion is fixed beforehand, and timed to the stack's arrival."""
