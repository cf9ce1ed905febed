"""`--explain`: the failures whose causes are sought."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from hdsim.errors import InputError, suggest
from hdsim_evaluation.report.ranking import rank_of

EXPLAIN = ("none", "distinct", "all")


def checked_explain(given: object) -> str:
    if (level := str(given).lower()) not in EXPLAIN:
        raise InputError(f"--explain '{given}' is not known. {suggest(level, EXPLAIN)}")
    return level


def to_explain(rows: Iterable[dict[str, Any]], level: str) -> dict[str, list[int]]:
    """Those still without a cause, by episode. Of the failures of one type and place, the gravest stands for all."""
    gravest: dict[tuple[Any, ...], tuple[Any, ...]] = {}
    for order, row in enumerate(rows if level != "none" else ()):
        for number, failure in enumerate(row["failures"]):
            kind = (row["map"], failure["type"], failure["place"]) if level == "distinct" else (order, number)
            found = (rank_of(failure), order, number, row["path"], failure["cause"] is None)
            gravest[kind] = min(gravest.get(kind, found), found)
    wanted = defaultdict(list)
    for *_, number, path, lacks_cause in sorted(gravest.values()):
        if lacks_cause:
            wanted[path].append(number)
    return wanted
