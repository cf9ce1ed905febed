"""Hooks for ordinary episodes: drivers who ask each other by radio (`--peers`), and tracking their uncertainty."""
