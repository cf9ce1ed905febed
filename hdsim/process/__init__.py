"""Child processes: starting them, calling objects in them, and leaving none behind."""
