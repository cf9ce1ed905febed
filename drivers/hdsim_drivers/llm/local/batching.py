"""Batched forward passes with a key-value cache, for causal and encoder-decoder models.

In both classes, `start` and `feed` return the logits of each row's next token. `select` keeps the rows that it is
given, in that order, and one may be named several times.
"""

import copy
import inspect
from collections import deque
from collections.abc import Sequence
from typing import Any

import torch
from transformers import DynamicCache

Tokens = list[int]

KEPT_PREFIXES = 4


def _shared_length(sequences: Sequence[Tokens]) -> int:
    differ = (index for index, column in enumerate(zip(*sequences, strict=False)) if len(set(column)) > 1)
    return next(differ, min(map(len, sequences)))


def _cache_argument(network: Any) -> str:
    """The name of the network's cache argument, which depends on the release of transformers."""
    return "cache" if "cache" in inspect.signature(network.forward).parameters else "past_key_values"


class CausalRows:
    """A batch for a causal model. The prefix that its prompts share is computed once, and kept for later batches."""

    def __init__(self, network: Any) -> None:
        self._network, self._cache_name = network, _cache_argument(network)
        self._prefixes: deque[tuple[Tokens, Any]] = deque(maxlen=KEPT_PREFIXES)

    def start(self, prompts: Sequence[Tokens], openings: Sequence[Tokens]) -> torch.Tensor:
        whole = [prompt + opening for prompt, opening in zip(prompts, openings, strict=True)]
        shared = _shared_length([tokens[:-1] for tokens in whole])
        self._load_prefix(whole[0][:shared])
        self.select([0] * len(whole))
        return self.feed([tokens[shared:] for tokens in whole])

    def _load_prefix(self, prefix: Tokens) -> None:
        known = max((_shared_length([prefix, tokens]) for tokens, _ in self._prefixes), default=0)
        self._cache = DynamicCache()
        if known:
            index = next(i for i, (tokens, _) in enumerate(self._prefixes) if tokens[:known] == prefix[:known])
            tokens, cache = self._prefixes[index]
            self._cache = copy.deepcopy(cache)
            if len(tokens) > known:
                self._cache.crop(known - len(tokens))
            if known < len(prefix) and 2 * known > len(tokens):  # the new prefix will stand in for it
                del self._prefixes[index]
        self._mask = torch.ones((1, known), dtype=torch.long, device=self._network.device)
        if known < len(prefix):
            self.feed([prefix[known:]])
            self._prefixes.append((prefix, copy.deepcopy(self._cache)))

    def feed(self, tokens: Sequence[Tokens]) -> torch.Tensor:
        """Feed each row its tokens. Shorter rows are padded on the left; the mask and positions skip the padding."""
        width, device = max(map(len, tokens)), self._network.device
        ids = torch.tensor([[0] * (width - len(row)) + row for row in tokens], device=device)
        real = torch.tensor([[0] * (width - len(row)) + [1] * len(row) for row in tokens], device=device)
        self._mask = torch.cat([self._mask, real], dim=1)
        positions = (self._mask.cumsum(1) - 1).clamp(min=0)[:, -width:]
        output = self._network(
            input_ids=ids,
            attention_mask=self._mask,
            position_ids=positions,
            use_cache=True,
            logits_to_keep=1,
            **{self._cache_name: self._cache},
        )
        return output.logits[:, -1].float().cpu()

    def select(self, rows: Sequence[int]) -> None:
        if list(rows) != list(range(len(self._mask))):
            indices = torch.tensor(rows, device=self._network.device)
            self._cache.batch_select_indices(indices)
            self._mask = self._mask[indices]


class Seq2SeqRows:
    """A batch for an encoder-decoder model. Each row decodes alone, as relative positions cannot skip padding."""

    def __init__(self, network: Any) -> None:
        self._network, self._cache_name = network, _cache_argument(network)

    def start(self, prompts: Sequence[Tokens], openings: Sequence[Tokens]) -> torch.Tensor:
        width, device = max(map(len, prompts)), self._network.device
        ids = torch.tensor([row + [0] * (width - len(row)) for row in prompts], device=device)
        mask = torch.tensor([[1] * len(row) + [0] * (width - len(row)) for row in prompts], device=device)
        hidden = self._network.get_encoder()(input_ids=ids, attention_mask=mask).last_hidden_state
        self._encoded = [hidden[row : row + 1, : len(prompt)] for row, prompt in enumerate(prompts)]
        self._caches: list[Any] = [None] * len(prompts)
        first = self._network.generation_config.decoder_start_token_id
        return self.feed([[first, *opening] for opening in openings])

    def feed(self, tokens: Sequence[Tokens]) -> torch.Tensor:
        logits = []
        for row, fed in enumerate(tokens):
            output = self._network(
                encoder_outputs=(self._encoded[row],),
                decoder_input_ids=torch.tensor([fed], device=self._network.device),
                use_cache=True,
                **{self._cache_name: self._caches[row]},
            )
            self._caches[row] = getattr(output, self._cache_name)
            logits.append(output.logits[0, -1])
        return torch.stack(logits).float().cpu()

    def select(self, rows: Sequence[int]) -> None:
        self._encoded = [self._encoded[row] for row in rows]
        self._caches = [copy.deepcopy(self._caches[row]) if rows.count(row) > 1 else self._caches[row] for row in rows]
