"""Finds the places on a map where something can happen, and describes the lanes that lead to each."""
