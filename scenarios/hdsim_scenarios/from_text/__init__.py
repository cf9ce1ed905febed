"""From a sentence to a scenario file."""
