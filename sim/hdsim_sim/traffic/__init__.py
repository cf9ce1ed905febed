"""Filling the roads, and keeping them filled."""
