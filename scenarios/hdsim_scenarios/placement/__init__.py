"""Places a scenario's actors on a map, and times them to meet the ego."""
