"""Searching encounters for failures of the stack."""
