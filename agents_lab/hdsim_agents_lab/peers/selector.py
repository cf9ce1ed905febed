"""The interface for choosing which other driver (peer) to ask by radio: `Selector`, with `Offer` and `Feedback`.

They are a bandit's policy, context and reward. Neither of the last two holds a peer's style, position or answer.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hdsim.errors import InputError
from hdsim.jit import Floats

ORDERS = (1, 2, 3)  # the lengths of the n-grams by which answers are compared


@dataclass(frozen=True)
class Offer:
    round: int  # how many choices this agent has made before
    rounds: int  # how many choices it expects to make in all
    peers: tuple[int, ...]
    diversity: Floats  # (peers, ORDERS): the Jaccard distance of each peer's answer from the agent's own
    distinctiveness: Floats  # (peers, ORDERS): the mean Jaccard distance of each peer's answer from the other peers'


class Feedback(NamedTuple):
    """Whether the agent's go-or-wait answer was right before and after asking, judged by the traffic that came."""

    before: bool
    after: bool


class Selector(ABC):
    """Picks whom one agent asks; `dice` is its random generator. Subclass it for `--method` or `--peers`."""

    def __init__(self, agent: int, dice: np.random.Generator) -> None:
        self.agent, self.dice = agent, dice

    @abstractmethod
    def pick(self, offer: Offer) -> int | None:
        """One of `offer.peers`, or None to ask nobody."""

    def learn(self, offer: Offer, peer: int, feedback: Feedback) -> None:  # noqa: B027 (not every selector learns)
        """Called after each round (one go-or-wait choice) in which the agent asked a peer."""

    def best(self, offer: Offer, scores: Floats | list[float]) -> int:
        """The peer with the highest score. Ties are broken at random."""
        tied = np.flatnonzero(np.asarray(scores) >= max(scores) - 1e-12)
        return offer.peers[tied[0] if len(tied) == 1 else self.dice.choice(tied)]


SelectorFactory = Callable[[int, np.random.Generator], Selector]


def checked_pick(selector: Selector, offer: Offer) -> int | None:
    peer = selector.pick(offer)
    if peer is not None and peer not in offer.peers:
        raise InputError(f"The selector {type(selector).__name__} picked {peer!r}, not one of {offer.peers} or None.")
    return None if peer is None else int(peer)


def distances(own: str, peers: Mapping[int, str]) -> tuple[Floats, Floats]:
    """An offer's `diversity` and `distinctiveness`, from the words of everybody's first answer."""
    among = np.array([[_jaccard(one, other) for other in peers.values()] for one in peers.values()])
    return np.array([_jaccard(own, each) for each in peers.values()]), among.sum(axis=1) / max(len(peers) - 1, 1)


@lru_cache(maxsize=1 << 16)
def _jaccard(one: str, other: str) -> tuple[float, ...]:
    pairs = ((_grams(one, order), _grams(other, order)) for order in ORDERS)
    return tuple(1.0 - len(a & b) / len(a | b) if a | b else 0.0 for a, b in pairs)


def _grams(text: str, order: int) -> set[tuple[str, ...]]:
    words = re.findall(r"\w+", text.lower())
    return {tuple(words[first : first + order]) for first in range(len(words) - order + 1)}
