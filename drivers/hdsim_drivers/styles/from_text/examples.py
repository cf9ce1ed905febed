"""The bank of model-labelled descriptions of drivers, and retrieval of few-shot examples from it by TF-IDF."""

import math
import re
from collections import Counter
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from hdsim_drivers.styles.from_text.catalogue_author import compose
from hdsim_drivers.styles.from_text.keywords import plain, read_keywords
from hdsim_drivers.styles.from_text.misperceptions import CATALOGUE
from hdsim_drivers.styles.style import Style

STEM = 5  # letters of each word that are compared
LABEL_WEIGHT = 2.0  # weight of a label that keywords find; a word has 1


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


def _terms(text: str, labels: tuple[str, ...]) -> dict[str, float]:
    words = {word[:STEM]: 1.0 for word in re.findall(r"\w+", plain(text))}
    return words | {f"#{label}": LABEL_WEIGHT for label in labels}


@cache
def _index() -> list[tuple[Labelled, dict[str, float]]]:
    """Each example's TF-IDF vector, of unit length, times the IDF that a query's term would have."""
    prose = {label: entry.prose for label, entry in CATALOGUE.items()}
    terms = [_terms(" ".join([text, *(prose.get(it, "") for it in labels)]), labels) for text, labels in bank()]
    counts = Counter(term for own in terms for term in own)
    rarity = {term: math.log(len(terms) / count) for term, count in counts.items()}
    lengths = [math.hypot(*(weight * rarity[term] for term, weight in own.items())) for own in terms]
    return [
        (example, {term: weight * rarity[term] ** 2 / length for term, weight in own.items()})
        for example, own, length in zip(bank(), terms, lengths, strict=True)
    ]


def similar_styles(text: str, count: int, suits: Callable[[Style], object]) -> list[Style]:
    """Worked examples with different labels, the nearest last."""
    query = _terms(text, tuple(read_keywords(text)))
    ranked = sorted(_index(), key=lambda row: -sum(weight * row[1].get(term, 0.0) for term, weight in query.items()))
    styles: dict[tuple[str, ...], Style] = {}
    for (words, labels), _ in ranked:
        if labels not in styles:
            style = compose(words, dict.fromkeys(labels, words), "")
            if suits(style):
                styles[labels] = style
        if len(styles) == count:
            break
    return list(styles.values())[::-1]


def _policy_terms(style: Style) -> set[object]:
    words = _terms(" ".join(style.misperceptions.values()), ())
    claims = {(claim.layer, claim.measure, claim.change) for claim in style.claims}
    return {*words, *claims, *style.misperceptions, *style.traits.split("+")}


@cache
def _policies() -> list[tuple[Style, set[object]]]:
    """The bank's styles that differ in what they misperceive."""
    styles = (compose(words, dict.fromkeys(labels, words), "") for words, labels in bank())
    distinct = {tuple(style.misperceptions.values()): style for style in reversed(list(styles))}
    return [(style, _policy_terms(style)) for style in distinct.values()]


def similar_policies(style: Style, count: int, suits: Callable[[Style], object]) -> list[Style]:
    """Worked examples whose misperceptions and claims overlap most with the style's, the nearest last."""
    query = _policy_terms(style)
    ranked = sorted(_policies(), key=lambda row: len(query & row[1]) / len(query | row[1]))
    return [example for example, _ in ranked if suits(example)][-count:]
