"""Styles written from descriptions: writing them, validating them by a test drive, and applying them in episodes."""
