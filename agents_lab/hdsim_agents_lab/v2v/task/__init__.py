"""The lab's task: blind spots on any map, a fleet, and rounds that the engine plays out."""
