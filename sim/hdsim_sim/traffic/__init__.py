"""Background traffic: spawning vehicles, parked cars and pedestrians, and keeping their numbers up."""
