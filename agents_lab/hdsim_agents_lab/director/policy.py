"""The learnt adversary's policy: a language model with grammar-constrained decoding, small or pretrained with LoRA."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig, LlamaForCausalLM
from transformers.utils import logging

from hdsim.errors import InputError
from hdsim_agents_lab.director.grammar import VOCABULARY, Direction, SceneText, Step, directions_for, made_up_step
from hdsim_evaluation.search.space import Random

Tokens = tuple[int, ...]
Branches = dict[int, "Branches | Direction"]  # a trie of tokens, which ends as soon as one direction is left

TOP_K = 20  # how many of the highest log-probabilities `certainty` averages

CACHE_NAMES = ("cache", "past_key_values", "cache_params")  # the key-value cache's name differs between models

SMALL = {"hidden_size": 48, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4}
WARM_STEPS, WARM_BATCH, WARM_RATE = 120, 24, 5e-3
LORA = {"r": 8, "lora_alpha": 16, "target_modules": "all-linear"}
PREAMBLE = "Give a driver a lapse that makes the robot car crash, or wait.\n"

_WORDS = {word: token for token, word in enumerate(VOCABULARY)}


class BranchPoint(NamedTuple):
    """A token at which the grammar leaves more than one way to go on."""

    place: int  # the token's index in the reply
    allowed: Tokens
    chosen: int  # an index into `allowed`


class TokenisedStep(NamedTuple):
    prompt: Tokens
    reply: Tokens  # cut after its last branch point
    choices: tuple[BranchPoint, ...]


def _branches(options: Sequence[tuple[Tokens, Direction]]) -> Branches:
    by_first = defaultdict(list)
    for tokens, direction in options:
        by_first[tokens[0]].append((tokens[1:], direction))
    return {token: rest[0][1] if len(rest) == 1 else _branches(rest) for token, rest in by_first.items()}


class GrammarTokeniser:
    """Turns scenes, and the directions that the grammar allows, into a model's own tokens."""

    def __init__(self, encode: Callable[[str], Sequence[int]], preamble: Sequence[int] = ()) -> None:
        self._encode, self._preamble = encode, tuple(preamble)
        self._word = cache(lambda word: tuple(encode(f" {word}")))
        self.branches, self.tokenised = cache(self._branches), lru_cache(maxsize=1 << 16)(self._tokenised)

    def __reduce__(self) -> tuple[Any, ...]:
        return GrammarTokeniser, (self._encode, self._preamble)  # without what is cached

    def prompt(self, text: str) -> Tokens:
        return (*self._preamble, *self._encode(text))

    def _tokens(self, direction: Direction) -> Tokens:
        return tuple(token for word in direction for token in self._word(word))

    def _branches(self, names: tuple[str, ...]) -> Branches:
        return _branches([(self._tokens(direction), direction) for direction in directions_for(names)])

    def _tokenised(self, step: Step) -> TokenisedStep:
        node: Branches | Direction = self.branches(step.scene.names)
        tokens, choices = self._tokens(step.direction), []
        for place, token in enumerate(tokens):
            if isinstance(node, dict):
                choices += [BranchPoint(place, tuple(node), list(node).index(token))] if len(node) > 1 else []
                node = node[token]
        return TokenisedStep(self.prompt(step.scene.text), tokens[: choices[-1].place + 1], tuple(choices))


class Scores(NamedTuple):
    """A row for each token at which the grammar leaves a choice. Probabilities are among the tokens that it allows."""

    log_probs: Tensor
    entropy: Tensor
    certainty: Tensor  # minus the mean log-probability of the likeliest tokens
    grammar_loss: Tensor  # cross-entropy of the unconstrained model, against equal odds on the allowed tokens
    hidden: Tensor  # the last layer's state


@dataclass(frozen=True)
class Director:
    model: Any
    tokeniser: GrammarTokeniser
    source: str | None  # the name of the pretrained model under the LoRA weights; None for the small model
    batch_size: int  # steps in one forward pass

    def parameters(self) -> dict[str, Tensor]:
        """The trainable parameters."""
        return {name: value for name, value in self.model.named_parameters() if value.requires_grad}

    def copy(self, weights: Mapping[str, Tensor] | None = None) -> "Director":
        """A copy with these trainable `weights`. It shares the frozen ones, so it costs only another adapter."""
        frozen = {id(value): value for value in self.model.parameters() if not value.requires_grad}
        other = Director(deepcopy(self.model, frozen), self.tokeniser, self.source, self.batch_size)
        for name, value in other.parameters().items() if weights is not None else ():
            value.data.copy_((weights or {})[name])
        return other

    def _tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(np.asarray(values), device=self.model.device)

    def _inputs(self, rows: Sequence[Tokens]) -> dict[str, Tensor]:
        width = max(map(len, rows))
        ids = self._tensor([(0,) * (width - len(row)) + row for row in rows])
        mask = (torch.arange(width, device=ids.device) >= self._tensor([[width - len(row)] for row in rows])).long()
        return {"input_ids": ids, "attention_mask": mask, "position_ids": (mask.cumsum(1) - 1).clamp(min=0)}

    def _among(self, logits: Tensor, allowed: Sequence[Tokens]) -> tuple[Tensor, Tensor]:
        """Each row's allowed logits, padded with -inf, and a mask that is False for the padding."""
        width = max(map(len, allowed))
        tokens = self._tensor([row + (-1,) * (width - len(row)) for row in allowed])
        return logits.float().gather(1, tokens.clamp(min=0)).masked_fill(tokens < 0, -torch.inf), tokens >= 0

    def sample(self, scenes: Sequence[SceneText], random: Random) -> list[Direction]:
        parts = (scenes[first : first + self.batch_size] for first in range(0, len(scenes), self.batch_size))
        with torch.no_grad():
            return [direction for part in parts for direction in self._sample(part, random)]

    def _sample(self, scenes: Sequence[SceneText], random: Random) -> list[Direction]:
        texts = {text: row for row, text in enumerate(dict.fromkeys(scene.text for scene in scenes))}
        inputs = self._inputs([self.tokeniser.prompt(text) for text in texts])
        output, mask = self.model(**inputs, use_cache=True, logits_to_keep=1), inputs["attention_mask"]
        nodes: list[Any] = [self.tokeniser.branches(scene.names) for scene in scenes]
        writing, rows = list(range(len(scenes))), self._tensor([texts[scene.text] for scene in scenes])
        while True:
            logits, _ = self._among(output.logits[rows, -1], [tuple(nodes[each]) for each in writing])
            picks = (logits.cpu().numpy() + random.gumbel(size=logits.shape)).argmax(axis=1)
            tokens = [list(nodes[each])[pick] for each, pick in zip(writing, picks, strict=True)]
            for each, token in zip(writing, tokens, strict=True):
                nodes[each] = nodes[each][token]
            if not (going := [place for place, each in enumerate(writing) if isinstance(nodes[each], dict)]):
                return nodes
            cache_name = next(name for name in output if name in CACHE_NAMES)
            output[cache_name].reorder_cache(rows[going])
            writing = [writing[place] for place in going]
            mask = torch.nn.functional.pad(mask[rows[going]], (0, 1), value=1)
            output = self.model(
                input_ids=self._tensor([[tokens[place]] for place in going]),
                attention_mask=mask,
                position_ids=mask.sum(1, keepdim=True) - 1,
                use_cache=True,
                **{cache_name: output[cache_name]},
            )
            rows = self._tensor(range(len(going)))

    def choice_counts(self, steps: Sequence[Step]) -> list[int]:
        """How many rows of `Scores` each step has."""
        return [len(self.tokeniser.tokenised(step).choices) for step in steps]

    def score(self, steps: Sequence[Step]) -> Scores:
        """The scores at every branch point of these steps. A repeated step is computed once."""
        unique = list(dict.fromkeys(steps))
        parts = [
            self._score(unique[first : first + self.batch_size]) for first in range(0, len(unique), self.batch_size)
        ]
        ends = np.cumsum(counts := self.choice_counts(unique))
        spans = {step: range(end - count, end) for step, end, count in zip(unique, ends, counts, strict=True)}
        rows = self._tensor([row for step in steps for row in spans[step]])
        return Scores(*(torch.cat(column)[rows] for column in zip(*parts, strict=True)))

    def _score(self, steps: Sequence[Step]) -> Scores:
        tokenised = [self.tokeniser.tokenised(step) for step in steps]
        inputs = self._inputs([each.prompt + each.reply[:-1] for each in tokenised])
        longest = max(len(each.reply) for each in tokenised)
        states: list[Tensor] = []  # `output_hidden_states` would leave hooks behind that cannot be pickled
        with self.model.get_output_embeddings().register_forward_pre_hook(lambda _, given: states.append(given[0])):
            output = self.model(**inputs, use_cache=False, logits_to_keep=longest)
        choices = [
            (row, choice.place - len(each.reply), choice)
            for row, each in enumerate(tokenised)
            for choice in each.choices
        ]
        where = self._tensor([row for row, _, _ in choices]), self._tensor([from_end for _, from_end, _ in choices])
        logits = output.logits[where].float()
        allowed, is_real = self._among(logits, [choice.allowed for _, _, choice in choices])
        log_probs, count = allowed.log_softmax(1).masked_fill(~is_real, 0.0), is_real.sum(1)
        top = allowed.log_softmax(1).topk(min(TOP_K, allowed.shape[1])).values.nan_to_num(neginf=0.0)
        return Scores(
            log_probs=log_probs.gather(1, self._tensor([[choice.chosen] for _, _, choice in choices]))[:, 0],
            entropy=-(log_probs.exp() * log_probs).sum(1),
            certainty=-top.sum(1) / count.clamp(max=TOP_K),
            grammar_loss=logits.logsumexp(1) - allowed.masked_fill(~is_real, 0.0).sum(1) / count,
            hidden=states[0][where].float(),
        )


def _words(text: str) -> list[int]:
    return [_WORDS[word] for word in text.split()]


def _device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def new_director(source: str | None, seed: int = 0) -> Director:
    """An untrained director: the small model with random weights, or `source` with an adapter that changes nothing."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        if source is not None:
            return _adapted(source)
        config = LlamaConfig(vocab_size=len(VOCABULARY), initializer_range=0.1, **SMALL)
        return Director(LlamaForCausalLM(config).to(_device()).eval(), GrammarTokeniser(_words), None, 512)


def _adapted(source: str) -> Director:
    from peft import LoraConfig, get_peft_model

    folder, device = Path(source).expanduser(), _device()
    if folder.is_dir():
        source = str(folder.resolve())
    elif source.startswith((".", "~")) or folder.is_absolute():
        raise InputError(f"--model '{source}': there is no such folder.")
    logging.disable_progress_bar()
    precision = torch.bfloat16 if device == "cuda" and torch.cuda.is_bf16_supported() else torch.float32
    try:
        tokenizer = AutoTokenizer.from_pretrained(source)
        base = AutoModelForCausalLM.from_pretrained(source, dtype=precision, use_safetensors=True)
        model = get_peft_model(base, LoraConfig(**LORA))
    except Exception as error:  # the hub, safetensors and tokenizers each have errors of their own
        reason = str(error).strip().partition("\n")[0][:300]
        raise InputError(f"--model '{source}' cannot be loaded as a causal language model: {reason}") from None
    tokeniser = GrammarTokeniser(partial(tokenizer.encode, add_special_tokens=False), tokenizer.encode(PREAMBLE))
    return Director(model.to(device).eval(), tokeniser, source, 64 if device == "cuda" else 16)


def warm_started(source: str | None, seed: int) -> Director:
    """A director ready for training. The small model first learns the grammar from made-up scenes, with equal odds on
    all that it allows, and nothing of crashes. A pretrained model is left as it is."""
    director, random = new_director(source, seed), np.random.default_rng(seed)
    if source is None:
        optimiser = torch.optim.AdamW(director.parameters().values(), WARM_RATE)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, WARM_STEPS)
        for _ in range(WARM_STEPS):
            director.score([made_up_step(random) for _ in range(WARM_BATCH)]).grammar_loss.mean().backward()
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
    return director
