"""Shared by the lab's studies: reading their options, and drawing their figures."""
