"""How commands answer: results on stdout, notes on stderr, and an exit code."""

import json
import sys
from collections.abc import Iterable

GATE_FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def json_text(document: object) -> str:
    return json.dumps(document, indent=1)


def print_notes(notes: Iterable[str], label: str = "Note") -> None:
    for note in notes:
        print(f"{label}: {note}", file=sys.stderr)
