"""Scores, campaigns, reports and studies."""
