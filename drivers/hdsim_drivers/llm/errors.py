"""Errors of a language model that stop a run. The command line prints the message and exits with 2."""

from hdsim.errors import InputError


class ModelError(InputError):
    """A model could not be reached or loaded, or gave no valid reply."""


class CapReached(ModelError):
    """The next call would pass the user's cap on calls or tokens."""
