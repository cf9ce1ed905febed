"""Deliberating drivers in an episode: who they are, what they read, and answering their questions."""
