"""Scenario generation from natural language: a sentence becomes a logical scenario's YAML file."""
