"""The problems that an episode shows in the stack: errors, collisions, violations and failed conditions.

Gates, JUnit files, comparisons, the terminal and the report all go by this one list.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from typing import NamedTuple

from hdsim.recording.documents import Comparison, Violation
from hdsim_evaluation.campaign_file import STACK_FAULTS, Failure, Row

# What the stack did, for each kind of problem.
PHRASES = {
    "stack_error": "raised an error or crashed",
    "stack_timeout": "gave no answer in time",
    "collision": "collided",
    "red_light": "ran a red light",
    "stop_sign": "ran a stop sign",
    "speeding": "kept speeding",
    "wrong_way": "drove the wrong way",
    "straddling": "straddled a lane line",
    "off_road": "drove off the road",
    "off_route": "left its route",
    "stall": "stalled",
    "needless_braking": "braked for no reason",
    "condition": "failed a condition of its scenario",
}
_ENDINGS = {kind: kind for kind in STACK_FAULTS} | {"off_route": "deviated", "stall": "stalled"}
LEAST_PROGRESS = 0.5  # share of the reference driver's distance, below which a stall came too early to test
NO_PROGRESS = 0.1  # share of the reference driver's distance, below which the stack hardly moved
SHORTEST_TEST = 2.0  # m that the stack or the reference driver must drive, for an episode to test anything
MOST_ERRORS, MOST_UNTESTED = 0.25, 0.5  # the largest shares of episodes that may fail to simulate, or test nothing


class Problem(NamedTuple):
    kind: str  # one of PHRASES, or a violation of a later release
    text: str  # a sentence
    failure: Failure | None = None
    violation: Violation | None = None

    @property
    def is_violation(self) -> bool:
        return self.kind not in (*STACK_FAULTS, "collision", "condition")


def phrase(kind: str) -> str:
    return PHRASES.get(kind, f"was charged with {kind}")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def describe_failure(failure: Failure) -> str:
    place = f" at {failure['place']}" if failure["place"] else ""
    return f"{failure['type']}{place}, {failure['t']:.1f} s, {failure['verdict']}"


def problems(row: Row) -> list[Problem]:
    """All that `--fail-on any` fails on. Nothing in an episode in which the simulator failed is the stack's doing."""
    if (status := row["status"]) == "simulator_error":
        return []
    found = [Problem(status, f"The stack {phrase(status)}.")] if status in STACK_FAULTS else []
    found += [Problem("collision", f"The stack collided: {describe_failure(each)}.", each) for each in row["failures"]]
    scored = any(count for key, count in row["infractions"].items() if key.startswith("collisions"))
    if not row["failures"] and (scored or row.get("unscored_collisions")):
        found.append(Problem("collision", "The stack collided. A verdict takes a recording."))
    if "violations" not in row:
        found += [Problem(kind, f"The stack {phrase(kind)}.") for kind in _implied_violations(row)]
    for each in row.get("violations", ()):
        place = f"at {each['place']}, " if each["place"] else ""
        text = f"{each['text'].removesuffix('.')} ({place}{each['t']:.1f} s)."
        found.append(Problem(each["kind"], text, violation=each))
    unmet = (each["text"] for each in row.get("conditions", ()) if not each["passed"])
    return found + [Problem("condition", f"The stack {phrase('condition')}: {text}.") for text in unmet]


def compared_problems(row: Row) -> list[tuple[Problem, Comparison]]:
    """Each problem, with how the stack of --against fared there."""
    return list(zip(problems(row), row["against"]["problems"], strict=False)) if "against" in row else []


def _implied_violations(row: Row) -> list[str]:
    """The violations in a row of hdsim 0.1, which listed none, but counted two kinds and noted the ending."""
    kinds = ["red_light"] * row["infractions"].get("red_light", 0)
    kinds += ["stop_sign"] * row["infractions"].get("stop_infraction", 0)
    kinds += ["stall"] * (row["blocked_by"] == "stack" and row["status"] in ("blocked", "timeout"))
    return kinds + ["off_route"] * (row["status"] == "deviated")


def about_problems(found: Iterable[tuple[str, Problem]]) -> list[str]:
    """A sentence for each kind of problem but judged collisions, from pairs of an episode's path and a problem."""
    kinds = defaultdict[str, dict[str, str]](dict)
    for path, problem in found:
        if not problem.failure:
            kinds[problem.kind].setdefault(path, problem.text)
    sentences = []
    for kind, firsts in kinds.items():
        path, text = next(iter(firsts.items()))
        did, detail = phrase(kind), text.removeprefix("The stack ").removesuffix(".")
        if detail.startswith(did):
            example = f", first in {path}{detail.removeprefix(did)}" * (detail != did)
        else:
            example = f". In {path} it {detail}"
        sentences.append(f"The stack {did} in {counted(len(firsts), 'episode')}{example}.")
    return sentences


def bad_ending(row: Row) -> str | None:
    """The first way in which the stack failed, other than by colliding or breaking a rule and driving on."""
    kinds = {problem.kind for problem in problems(row)}
    return next((_ENDINGS.get(kind, kind) for kind in (*_ENDINGS, "condition") if kind in kinds), None)


def hardly_moved(row: Row) -> bool:
    progress = row.get("progress")
    return progress is not None and progress["ratio"] < NO_PROGRESS


def why_untested(row: Row, excused: bool = False) -> str | None:
    """Why an episode tested nothing; None if it did test the stack, or shows a problem in it.

    `excused`: its violations are a baseline's too, and are not held against it.
    """
    if row["status"] == "simulator_error" or row["driving_score"] is None:
        return "the simulator failed"
    if any(not (excused and problem.is_violation) for problem in problems(row)):
        return None
    progress = row.get("progress")
    if progress and progress["ratio"] < LEAST_PROGRESS and bad_ending(row) == "stalled":
        return "the stack stalled early"
    if hardly_moved(row):
        return "the stack hardly moved"
    if row.get("encountered") is False:
        return "the stack did not meet the hazard"
    if progress and max(progress["distance_m"], progress["reference_m"]) < SHORTEST_TEST:
        return "time ran out before there was anywhere to go"
    return None


def about_evidence(rows: Iterable[Row], new: Container[str] | None = None) -> str | None:
    """A sentence, if too much of a campaign tested nothing for it to pass.

    Against a baseline, `new` has the paths of the episodes that fail.
    """
    whys, errors = Counter[str | None](), 0
    for row in rows:
        whys[why_untested(row, excused=new is not None and row["path"] not in new)] += 1
        errors += row["status"] == "simulator_error"
    total, tested = whys.total(), whys.pop(None, 0)
    if errors == total:
        return "The campaign is empty: no episode could be scored."
    if errors <= MOST_ERRORS * total and total - tested <= MOST_UNTESTED * total:
        return None
    causes = "; ".join(f"{why} in {count}" for why, count in whys.most_common())
    return f"Too little was tested: {total - tested} of {counted(total, 'episode')} showed nothing ({causes})."


def about_the_other(rows: Iterable[Row]) -> str | None:
    """A sentence, if the stack of --against showed too little for the lack of regressions to count."""
    whys = Counter(row["against"]["untested"] for row in rows if "against" in row)
    total, compared = whys.total(), whys.pop(None, 0)
    if total - compared <= MOST_UNTESTED * total:
        return None
    causes = "; ".join(f"{why} in {count}" for why, count in whys.most_common())
    return f"Too little was compared: the other stack showed nothing in {total - compared} of {total} ({causes})."
