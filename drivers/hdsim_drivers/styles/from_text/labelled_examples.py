"""Model-labelled descriptions of drivers: the training set of the encoder's head, and the pool of few-shot examples."""

from functools import cache
from importlib.resources import files
from typing import NamedTuple


class Labelled(NamedTuple):
    text: str
    labels: tuple[str, ...]


def parse_labelled(content: str) -> tuple[Labelled, ...]:
    """A description on each line, under a heading `# label label` or `# normal`."""
    labelled: list[Labelled] = []
    labels: tuple[str, ...] = ()
    for line in content.splitlines():
        if line.startswith("#"):
            labels = tuple(label for label in line[1:].split() if label != "normal")
        else:
            labelled.append(Labelled(line, labels))
    return tuple(labelled)


@cache
def bank() -> tuple[Labelled, ...]:
    return parse_labelled((files(__package__) / "data" / "bank.txt").read_text("utf-8"))
