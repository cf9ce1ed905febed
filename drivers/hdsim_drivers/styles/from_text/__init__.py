"""Writes a driver's style from a description in words: by keywords, by a local encoder, or by a chat model."""
