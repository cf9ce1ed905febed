"""Bandit algorithms that choose which other driver to ask by radio: MACE, a contextual bandit, and its baselines."""

import math
from collections import Counter, defaultdict

import numpy as np

from hdsim.jit import Floats
from hdsim_agents_lab.peers.selector import ORDERS, Feedback, Offer, Selector
from hdsim_agents_lab.v2v.radio.answers import ANSWER_TOKENS, Prompts
from hdsim_drivers.llm.interface import Draw, Message, Request
from hdsim_drivers.llm.model import LanguageModel

FEATURES = 3 + 2 * len(ORDERS)

NAMES = ("Alex", "Billie", "Chris", "Dana", "Eli", "Frankie", "Gale", "Harper")


class LinUCB:
    """Ridge regression, updated a row at a time by Sherman and Morrison's formula."""

    def __init__(self, size: int, ridge: float) -> None:
        self._inverse, self._target = np.eye(size) / ridge, np.zeros(size)
        self.weights = np.zeros(size)

    def update(self, features: Floats, reward: float) -> None:
        leverage = self._inverse @ features
        self._inverse -= np.outer(leverage, leverage) / (1.0 + features @ leverage)
        self._target += reward * features
        self.weights = self._inverse @ self._target

    def bound(self, features: Floats, alpha: float) -> float:
        return float(self.weights @ features + alpha * np.sqrt(features @ self._inverse @ features))


class Mace(Selector):
    """arXiv 2607.11250, as far as it can be reconstructed: LinUCB for each ordered pair of agents."""

    alpha = 0.2  # the weight of the bonus for exploring
    ridge = 10.0
    improvement = 0.5  # the reward's weight on improving the answer; the rest is for being right
    hope = 0.5  # the prior reward of an unknown peer: the regression shrinks towards this
    trial = 0.6  # the share of the rounds in which it explores. After those there is no bonus

    def __init__(self, agent: int, dice: np.random.Generator) -> None:
        super().__init__(agent, dice)
        self._models: dict[int, LinUCB] = {}
        self._rewards: dict[int, list[float]] = defaultdict(list)

    def pick(self, offer: Offer) -> int:
        alpha = self.alpha if offer.round < self.trial * offer.rounds else 0.0
        return self.best(offer, [self._model(peer).bound(self.features(offer, peer), alpha) for peer in offer.peers])

    def learn(self, offer: Offer, peer: int, feedback: Feedback) -> None:
        reward = feedback.after - self.improvement * feedback.before - self.hope
        self._model(peer).update(self.features(offer, peer), reward)
        self._rewards[peer].append(reward)

    def features(self, offer: Offer, peer: int) -> Floats:
        row, rewards = offer.peers.index(peer), self._rewards[peer]
        past, progress = sum(rewards) / max(len(rewards), 1), min(offer.round / offer.rounds, 1.0)
        return np.concatenate([(1.0, past, progress), offer.diversity[row], offer.distinctiveness[row]])

    def _model(self, peer: int) -> LinUCB:
        if peer not in self._models:
            self._models[peer] = LinUCB(FEATURES, self.ridge)
        return self._models[peer]


class Alone(Selector):
    def pick(self, offer: Offer) -> None:
        return None


class Random(Selector):
    def pick(self, offer: Offer) -> int:
        return offer.peers[self.dice.integers(len(offer.peers))]


class Fixed(Selector):
    """A ring: each agent asks the one with the next id."""

    def pick(self, offer: Offer) -> int:
        return min(offer.peers, key=lambda peer: (peer < self.agent, peer))


class Counting(Selector):
    """Keeps, for each peer, how often it was asked and how often the agent's answer was then right."""

    def __init__(self, agent: int, dice: np.random.Generator) -> None:
        super().__init__(agent, dice)
        self.asked, self.right = Counter[int](), Counter[int]()

    def learn(self, offer: Offer, peer: int, feedback: Feedback) -> None:
        self.asked[peer] += 1
        self.right[peer] += feedback.after

    def pick(self, offer: Offer) -> int | None:
        return self.best(offer, [self.score(self.asked[peer], self.right[peer]) for peer in offer.peers])

    def score(self, asked: int, right: int) -> float:
        raise NotImplementedError


class Greedy(Counting):
    """Never explores: the best posterior mean, from a uniform prior."""

    def score(self, asked: int, right: int) -> float:
        return (right + 1) / (asked + 2)


class TryOnce(Counting):
    """Asks every peer once, and then the one with the best mean."""

    def score(self, asked: int, right: int) -> float:
        return right / asked if asked else 2.0


class Ucb1(Counting):
    def score(self, asked: int, right: int) -> float:
        return right / asked + math.sqrt(2.0 * math.log(self.asked.total()) / asked) if asked else 1e9


class Thompson(Counting):
    def score(self, asked: int, right: int) -> float:
        return float(self.dice.beta(right + 1, asked - right + 1))


class InContext(Counting):
    """A language model picks from each peer's record. Peers get random names. A rejected reply picks at random."""

    def __init__(
        self, agent: int, dice: np.random.Generator, model: LanguageModel, prompts: Prompts, temperature: float = 0.0
    ) -> None:
        super().__init__(agent, dice)
        self._model, self._prompts, self._temperature = model, prompts, temperature
        self._seed, self._order = int(dice.integers(2**31)), dict[int, float]()

    def pick(self, offer: Offer) -> int:
        self._order |= {peer: self.dice.random() for peer in offer.peers if peer not in self._order}
        named = dict(zip(NAMES, sorted(offer.peers, key=self._order.__getitem__), strict=False))
        record = {name: (self.asked[peer], self.right[peer]) for name, peer in named.items()}
        prompt = self._prompts.choose_peer(record, max(offer.rounds - offer.round, 1))
        request = Request(
            [Message("system", self._prompts.system), Message("user", prompt)],
            options=tuple(named),
            max_tokens=ANSWER_TOKENS,
            temperature=self._temperature,
            draw=Draw(self._seed, self.agent, offer.round),
            purpose=f"agent {self.agent}'s choice of peer",
        )
        [reply] = self._model.attempt([request])
        return named.get(reply.value) or self.best(offer, [0.0] * len(offer.peers))


# Besides these there are `in_context`, which needs a model, and `oracle`, which knows how often each peer is right.
SELECTORS: dict[str, type[Selector]] = {
    "mace": Mace,
    "random": Random,
    "greedy": Greedy,
    "try_once": TryOnce,
    "ucb1": Ucb1,
    "thompson": Thompson,
    "fixed": Fixed,
    "alone": Alone,
}
IN_CONTEXT, ORACLE = "in_context", "oracle"
