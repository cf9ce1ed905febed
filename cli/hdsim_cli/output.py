"""How commands answer: results on stdout, notes on stderr, and an exit code."""

import json
import sys
from collections.abc import Iterable
from typing import Any

import typer

GATE_FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def json_text(document: object) -> str:
    return json.dumps(document, indent=1)


def print_notes(notes: Iterable[str], label: str = "Note") -> None:
    for note in notes:
        print(f"{label}: {note}", file=sys.stderr)


def print_study(saved: Any, as_json: bool) -> None:
    """Print a `SavedStudy`, and exit with 1 if it missed a target."""
    print(json_text(saved.document) if as_json else f"{saved.result.text()}\n\nResults: {saved.folder}")
    if not saved.document["passed"]:
        raise typer.Exit(GATE_FAILED)
