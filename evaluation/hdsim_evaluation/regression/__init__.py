"""Holding a campaign against an earlier one, or against a gate."""
