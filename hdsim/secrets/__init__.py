"""Keeps credentials in a stack's arguments out of files and messages."""
