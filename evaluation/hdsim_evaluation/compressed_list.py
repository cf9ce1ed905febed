"""A list that keeps its items compressed, so that memory hardly grows with the number of episodes."""

import pickle
import zlib
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

BLOCK = 200  # items that are compressed together

Item = TypeVar("Item")


class CompressedList(Generic[Item]):
    """An append-only list that is read from the start. Items that are read must not be changed."""

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self._blocks: list[bytes] = []
        self._rest: list[Item] = []
        for item in items:
            self.append(item)

    def append(self, item: Item) -> None:
        self._rest.append(item)
        if len(self._rest) == BLOCK:
            self._blocks.append(zlib.compress(pickle.dumps(self._rest)))
            self._rest = []

    def __len__(self) -> int:
        return BLOCK * len(self._blocks) + len(self._rest)

    def __iter__(self) -> Iterator[Item]:
        for block in self._blocks:
            yield from pickle.loads(zlib.decompress(block))
        yield from self._rest

    def __contains__(self, item: object) -> bool:
        return any(each == item for each in self)
