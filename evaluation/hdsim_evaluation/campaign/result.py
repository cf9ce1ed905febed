"""A finished campaign, as Python is given it and as campaign.json spells it."""

import json
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from hdsim_evaluation.campaign.summary import TrafficSummary
from hdsim_evaluation.report.terminal import campaign_text


@dataclass(frozen=True)
class StressResult:
    """`print` shows it as tables."""

    folder: Path
    report: Path
    traffics: dict[str, TrafficSummary] = field(repr=False)  # empty for a search, and for cases
    _packed: dict[str, Any] = field(repr=False)  # `document`, with its episodes still packed

    @cached_property
    def document(self) -> dict[str, Any]:
        """The content of campaign.json."""
        return self._packed | {"episodes": list(self._packed["episodes"])}

    @property
    def episodes(self) -> list[dict[str, Any]]:
        """As in campaign.json."""
        return self.document["episodes"]

    @property
    def passed(self) -> bool:
        """False only if a gate was asked for, and failed."""
        return self._packed["gate"] is None or self._packed["gate"]["passed"]

    def __str__(self) -> str:
        return result_text(self)


def result_text(result: StressResult, width: int = 1000) -> str:
    return campaign_text(result._packed, list(result.traffics.values()), width)


def result_notes(result: StressResult) -> list[str]:
    return result._packed["notes"]


def result_json(result: StressResult, **more: str) -> Iterator[str]:
    """The text of campaign.json, an episode at a time."""
    rest = {key: value for key, value in (result._packed | more).items() if key != "episodes"}
    yield json.dumps(rest, indent=1, allow_nan=False).removesuffix("\n}") + ',\n "episodes": ['
    for number, row in enumerate(result._packed["episodes"]):
        yield "," * bool(number) + "\n" + textwrap.indent(json.dumps(row, indent=1, allow_nan=False), "  ")
    yield "\n ]\n}\n"
