"""Faults of a user's stack. Each costs one episode."""

from hdsim.io.plain_text import shortened
from hdsim.secrets import printable

LONGEST_MESSAGE = 8000  # characters


def sanitised_message(text: str) -> str:
    """A stack's output without secrets or control codes, and short enough for a message."""
    return shortened(printable(text), LONGEST_MESSAGE)


class StackError(Exception):
    """The stack raised, exited, or returned something unusable. The message holds its traceback."""

    def __init__(self, message: str) -> None:
        super().__init__(sanitised_message(message))


class StackTimeout(StackError):
    """The stack gave no answer in time."""
