"""The grammar in a model's own tokens."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

from hdsim_agents_lab.director.grammar import Direction, Step, directions_for

Tokens = tuple[int, ...]
Branches = dict[int, "Branches | Direction"]  # by the next token. It ends as soon as one direction is left


class Choice(NamedTuple):
    """A token at which the grammar leaves more than one way to go on."""

    place: int  # in the reply
    allowed: Tokens
    chosen: int  # among `allowed`


class Spelt(NamedTuple):
    prompt: Tokens
    reply: Tokens  # up to its last choice
    choices: tuple[Choice, ...]


def _branches(options: Sequence[tuple[Tokens, Direction]]) -> Branches:
    by_first = defaultdict(list)
    for tokens, direction in options:
        by_first[tokens[0]].append((tokens[1:], direction))
    return {token: rest[0][1] if len(rest) == 1 else _branches(rest) for token, rest in by_first.items()}


class Spelling:
    def __init__(self, encode: Callable[[str], Sequence[int]], preamble: Sequence[int] = ()) -> None:
        self._encode, self._preamble = encode, tuple(preamble)
        self._word = cache(lambda word: tuple(encode(f" {word}")))
        self.branches, self.spelt = cache(self._branches), lru_cache(maxsize=1 << 16)(self._spelt)

    def __reduce__(self) -> tuple[Any, ...]:
        return Spelling, (self._encode, self._preamble)  # without what is cached

    def prompt(self, text: str) -> Tokens:
        return (*self._preamble, *self._encode(text))

    def _tokens(self, direction: Direction) -> Tokens:
        return tuple(token for word in direction for token in self._word(word))

    def _branches(self, names: tuple[str, ...]) -> Branches:
        return _branches([(self._tokens(direction), direction) for direction in directions_for(names)])

    def _spelt(self, step: Step) -> Spelt:
        node: Branches | Direction = self.branches(step.account.names)
        tokens, choices = self._tokens(step.direction), []
        for place, token in enumerate(tokens):
            if isinstance(node, dict):
                choices += [Choice(place, tuple(node), list(node).index(token))] if len(node) > 1 else []
                node = node[token]
        return Spelt(self.prompt(step.account.text), tokens[: choices[-1].place + 1], tuple(choices))
