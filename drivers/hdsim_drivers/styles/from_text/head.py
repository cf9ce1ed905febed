"""The linear classifier head: scores each label from the encoder's features and the keywords' vote.

Opposites share one score, that of their topic.
"""

from functools import cache
from pathlib import Path

import numpy as np

from hdsim.jit import Floats
from hdsim_drivers.styles.from_text.keywords import keyword_labels, read_keywords
from hdsim_drivers.styles.from_text.misperceptions import CATALOGUE, DISTRACTIONS, TRAITS
from hdsim_drivers.styles.from_text.opposites import TOPIC_OF, TOPICS, Ask, side_meant
from hdsim_drivers.styles.from_text.wording import clauses

HEAD_FILE = Path(__file__).parent / "data" / "head.npz"  # written by `fit`
# A label holds if its score is above zero. Keywords vote for one that they find, and against one that they find denied.
KEYWORD_VOTE, PARTICULAR_VOTE = 2.0, 6.0
WORTH_A_GUESS = -3.5
PARTICULAR = tuple(dict.fromkeys(TOPIC_OF.get(label, label) for label in CATALOGUE if label not in TRAITS))
ANY_PARTICULAR = "particular"  # it is easier to tell that there is one of them than which
OUTPUTS = (*TRAITS, *PARTICULAR, *DISTRACTIONS, ANY_PARTICULAR)


@cache
def shipped_weights() -> Floats:
    """(features + 1, outputs), the biases last."""
    with np.load(HEAD_FILE) as head:
        return head["weights"].astype(float)


def keyword_votes(text: str) -> Floats:
    votes: dict[str, float] = {}
    for clause in clauses(text):
        for label, holds in keyword_labels(clause).items():
            for each in (label, "distracted") if label in DISTRACTIONS else (TOPIC_OF.get(label, label),):
                votes[each] = max(votes.get(each, -1.0), 1.0 if holds else -1.0)
    return np.array([votes.get(it, 0.0) * (PARTICULAR_VOTE if it in PARTICULAR else KEYWORD_VOTE) for it in OUTPUTS])


def read_labels(text: str, features: Floats, weights: Floats, ask: Ask) -> dict[str, str]:
    """The labels that hold, surest first, each with the part of the text that says so, if that is known."""
    scores = dict(zip(OUTPUTS, features @ weights[:-1] + weights[-1] + keyword_votes(text), strict=True))
    likeliest = max(PARTICULAR, key=scores.__getitem__)
    if scores.pop(ANY_PARTICULAR) > 0.0:
        scores[likeliest] -= WORTH_A_GUESS
    found = [label for label in sorted(scores, key=lambda it: -scores[it]) if scores[label] > 0.0]
    if "distracted" not in found:
        found = [label for label in found if label not in DISTRACTIONS]
    found = [side_meant(label, text, ask) if label in TOPICS else label for label in found]
    alone = len(clauses(text)) == 1 or len(set(found) - set(DISTRACTIONS)) == 1
    said = read_keywords(text)
    return {label: said.get(label, text if alone else "") for label in found}
