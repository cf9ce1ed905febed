"""Sums up each group of failures: its count, places, worst harm, simplest example, and what its failures share."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from hdsim_evaluation.campaign_file import Group
from hdsim_evaluation.mechanisms.groups import AVOIDED, MILDER, title_of
from hdsim_evaluation.report.incidents import Collision
from hdsim_viewer.page.gallery import risk

SHARED_FROM = 3  # failures, from which it tells something that all have the same road user
NAMED = 3  # types of crash in a sentence


def summarise_group(collisions: Sequence[Collision]) -> Group:
    """`collisions` are one of `failure_groups`."""
    places = Counter((each.episode["map"], each.details["place"]) for each in collisions)
    harms = [each.moment.harm for each in collisions if each.moment.harm is not None]
    return {
        "group": collisions[0].group,
        "title": title_of(collisions[0].group),
        "to_fix": collisions[0].moment.to_fix,
        "count": len(collisions),
        "places": [{"map": name, "place": place, "count": count} for (name, place), count in places.most_common()],
        "worst_harm": max(harms, default=None),
        "worst": collisions[0].details["id"],
        "simplest": min(collisions, key=lambda each: each.simplicity).details["id"],
        "in_common": list(_in_common(collisions)),
    }


def _in_common(collisions: Sequence[Collision]) -> Iterator[str]:
    mechanisms = [mechanism for each in collisions if (mechanism := each.details.get("mechanism"))]
    for text, count in Counter(each["text"] for each in mechanisms if each["text"]).most_common(1):
        yield text if count == len(collisions) else f"{text.removesuffix('.')} ({count} of {len(collisions)})."
    outcomes = defaultdict[str, Counter[str]](Counter)
    for experiment in (experiment for each in mechanisms for experiment in each["experiments"]):
        outcomes[experiment["change"]][experiment["outcome"]] += 1
    for change, found in sorted(outcomes.items(), key=lambda pair: -pair[1][AVOIDED]):
        if 2 * found.total() > len(collisions):
            yield _about_experiment(change, found)
    kinds = {each.details["other_kind"] for each in collisions}
    if len(collisions) >= SHARED_FROM and len(kinds) == 1 and kinds != {"car"}:
        yield f"The other is always {'an' if kinds == {'obstacle'} else 'a'} {kinds.pop()}."
    if len(types := Counter(each.details["type"].replace("_", " ") for each in collisions)) > 1:
        named = ", ".join(f"{name} ({count})" for name, count in types.most_common(NAMED))
        yield f"It shows as {named}{' and others' * (len(types) > NAMED)}."


def _about_experiment(change: str, outcomes: Counter[str]) -> str:
    def share(count: int) -> str:
        return f" ({count} of {outcomes.total()} tried)" * (outcomes.total() > 1)

    if not (helped := outcomes[AVOIDED] + outcomes[MILDER]):
        return f"The crash stays if {change}{share(outcomes.total())}."
    how = (
        "goes away"
        if not outcomes[MILDER]
        else "goes away or is much milder"
        if outcomes[AVOIDED]
        else "is much milder"
    )
    return f"The crash {how} if {change}{share(helped)}."


def extent(group: Group) -> str:
    """Such as "9 collisions at 4 places, worst harm 12%"."""
    count, places = group["count"], len(group["places"])
    words = f"{count:,} collision{'s' * (count > 1)}" + f" at {places:,} place{'s' * (places > 1)}" * (count > 1)
    return (
        words if group["worst_harm"] is None else f"{words}, {'worst ' * (count > 1)}harm {risk(group['worst_harm'])}"
    )
