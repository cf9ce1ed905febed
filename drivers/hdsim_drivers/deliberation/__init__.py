"""Drivers who hand their tactical choices to a chooser: a language model, or any Python callable."""
