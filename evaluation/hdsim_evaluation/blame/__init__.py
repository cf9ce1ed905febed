"""Whose fault a crash was, and what made it happen."""
