"""The V2V task: blind spots on any map, a fleet of drivers, and the rounds in which one of them chooses."""
