"""Faults of a user's stack. Each costs one episode."""


class StackError(Exception):
    """The stack raised, exited, or returned something unusable. The message holds its traceback."""


class StackTimeout(StackError):
    """The stack gave no answer in time."""
