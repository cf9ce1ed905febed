"""Authors: from a description to a style, by keywords, by a local encoder, or by a chat model."""
