"""Saved episodes in formats that other programs read."""
