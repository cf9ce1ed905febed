"""Where people walk: pavements, and the places at which they cross the road."""
