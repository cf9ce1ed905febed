"""Vehicle-to-vehicle (V2V) queries at blind spots: the environment of the peers and uncertainty studies."""
