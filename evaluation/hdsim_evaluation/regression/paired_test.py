"""Whether two stacks collide equally often in paired episodes: the counts, their test, and what it means in words."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from hdsim_evaluation.campaign_file import Campaign, Row, broke_off, collisions
from hdsim_evaluation.metrics.statistics import ERROR_RATE, mcnemar_p, paired_difference

ADAPTIVE = ("evolve", "director", "boundary")  # searches that choose each episode by how the stack did before


def is_chosen(campaign: Campaign) -> bool:
    """Whether its episodes were chosen for a stack to fail in."""
    return campaign["flags"].get("search") in ADAPTIVE or any(row.get("case_failure") for row in campaign["episodes"])


def paired_collisions(pairs: Iterable[tuple[Row, Row]], chosen_in: Mapping[str, set[str]]) -> dict[str, Any] | None:
    """`chosen_in` has the keys of the episodes that were chosen for a stack to fail in, by campaign: `a` or `b`.

    A pair is left out if a stack or the simulator broke down in it before any collision.
    """
    told = [pair for pair in pairs if not any(broke_off(row) and not collisions(row) for row in pair)]
    if not told:
        return None
    counts = _counts(told)
    only_a, only_b = counts["only_a"], counts["only_b"]
    chosen = {side: _counts([pair for pair in told if pair[0]["key"] in keys]) for side, keys in chosen_in.items()}
    chosen = {side: some for side, some in chosen.items() if some["pairs"]}
    result = counts | {
        "difference": asdict(paired_difference(only_b, only_a, len(told))),
        "p_value": mcnemar_p(only_a, only_b),
        "fair_sample": not chosen,
        "chosen_in": chosen,
    }
    return result | {"text": _in_words(result)}


def _counts(pairs: list[tuple[Row, Row]]) -> dict[str, Any]:
    found = Counter((bool(collisions(a)), bool(collisions(b))) for a, b in pairs)
    return {"pairs": len(pairs), "both": found[True, True], "only_a": found[True, False], "only_b": found[False, True]}


def _in_words(result: dict[str, Any]) -> str:
    change = "{mean:+.1%}, 95% interval [{low:+.1%}, {high:+.1%}]".format(**result["difference"])
    sentences = [
        "Of {pairs} pairs, only A collided in {only_a}, only B in {only_b}, and both in {both}.".format(**result),
        f"The share with a collision changes by {change}; p = {result['p_value']:.2g} by McNemar's exact test.",
    ]
    if result["p_value"] < ERROR_RATE:
        often = "more" if result["only_b"] > result["only_a"] else "less"
        sentences.append(f"So in these episodes B collides {often} often than A, beyond what chance explains.")
    else:
        sentences.append("So chance could explain any difference, which does not show that there is none.")
    if chosen := result["chosen_in"]:
        sentences.append("These are no fair sample: an episode chosen for one stack to fail favours the other.")
    for side, some in chosen.items():
        if some["pairs"] < result["pairs"] or len(chosen) == 1:
            counts = "only A collided in {only_a} and only B in {only_b}".format(**some)
            sentences.append(f"Of the {some['pairs']} that {side.upper()} chose, {counts}.")
    return " ".join(sentences)
