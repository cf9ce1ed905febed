"""Encounters: a few drivers around one place on a route, described so that they can be moved to another."""
