"""Pass and fail conditions, such as `clearance > 0.5`."""

import math
import operator
import re
from collections.abc import Mapping, Sequence
from typing import Any

from hdsim.errors import suggest

MEASURES = {
    "collisions": "",
    "clearance": " m",
    "ttc": " s",
    "braking": " m/s²",
    "distance": " m",
    "top_speed": " m/s",
    "final_speed": " m/s",
    "violations": "",
}
_TESTS = {"<=": operator.le, ">=": operator.ge, "==": operator.eq, "=": operator.eq, "<": operator.lt, ">": operator.gt}
_FORM = re.compile(rf"\s*(\w+)\s*({'|'.join(_TESTS)})\s*(-?(?:\d+\.?\d*|\.\d+))\s*")


def parse_condition(text: str) -> tuple[str, str, float]:
    if not (match := _FORM.fullmatch(text.lower().replace("≤", "<=").replace("≥", ">="))):
        raise ValueError(f"{text!r:.60} should be a measure, a comparison and a number, as in `clearance > 0.5`")
    if match[1] not in MEASURES:
        raise ValueError(f"the measure {match[1]!r:.60} is not known. {suggest(match[1], MEASURES)}")
    return match[1], match[2], float(match[3])


def verdicts(passes: Sequence[str], fails: Sequence[str], measured: Mapping[str, float]) -> list[dict[str, Any]]:
    found = []
    for wanted, texts in ((True, passes), (False, fails)):
        for measure, test, limit in map(parse_condition, texts):
            value = measured[measure]
            shown = f"{value:.3g}{MEASURES[measure]}" if math.isfinite(value) else "none"
            text = f"{'pass' if wanted else 'fail'} if {measure} {test} {limit:g} (it was {shown})"
            found.append({"text": text, "passed": bool(_TESTS[test](value, limit)) == wanted})
    return found
