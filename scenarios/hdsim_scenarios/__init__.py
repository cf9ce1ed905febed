"""Running episodes."""
