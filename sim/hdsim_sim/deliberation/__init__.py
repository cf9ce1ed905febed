"""Drivers whose tactical choices a language model or a callable makes: the hooks that run them in an episode."""
