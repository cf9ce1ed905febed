"""Whose fault a crash was, and what made it happen."""

VERDICTS = ("at_fault", "avoidable", "unavoidable")  # the worst first
