"""Studies of finding, judging, shrinking and counting a stack's failures."""
