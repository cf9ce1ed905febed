"""Models that run in this process, with transformers. Only `client` can be imported without torch."""
