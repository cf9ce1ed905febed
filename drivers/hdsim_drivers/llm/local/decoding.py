"""The decoding loop of a transformers model: generates text or JSON, and scores options."""

import math
import random
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import torch
import transformers
from jinja2 import TemplateError

from hdsim_drivers.llm.interface import AnswerFrame, Completion, Message, Prompt
from hdsim_drivers.llm.local.batching import CausalRows, Seq2SeqRows, Tokens
from hdsim_drivers.llm.local.grammar import Grammar, Vocabulary

CLOSING_TOKENS = 200  # tokens allowed beyond `max_tokens` to bring a constrained reply to a valid end


def _load(source: str) -> tuple[Any, Any]:
    """Weights come from safetensors files only, and no code from the model's folder is run."""
    library: Any = transformers
    library.logging.disable_progress_bar()
    config = library.AutoConfig.from_pretrained(source, trust_remote_code=False)
    family = library.AutoModelForSeq2SeqLM if config.is_encoder_decoder else library.AutoModelForCausalLM
    device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    dtype = "auto" if device == "cuda" else torch.float32
    network = family.from_pretrained(source, dtype=dtype, use_safetensors=True, trust_remote_code=False)
    return library.AutoTokenizer.from_pretrained(source, trust_remote_code=False), network.to(device).eval()


def _sample(log_weights: torch.Tensor, temperature: float, rng: random.Random) -> int:
    if temperature <= 0.0:
        return int(log_weights.argmax())
    cumulative = torch.softmax(log_weights.double() / temperature, 0).cumsum(0)
    return int(torch.searchsorted(cumulative, rng.random() * float(cumulative[-1]), right=True))


class _Generation:
    """One reply in the making. Each has its own random generator, so its batch does not change what it samples."""

    def __init__(self, prompt: Prompt, vocabulary: Vocabulary | None, ends: list[int]) -> None:
        self._prompt, self._vocabulary, self._ends, self._rng = prompt, vocabulary, ends, random.Random(prompt.seed)
        self._grammar = Grammar(vocabulary, prompt.form) if vocabulary and prompt.form else None
        self.tokens: Tokens = self._grammar.take([]) if self._grammar else []
        self.logprobs: list[float] = []
        self.cut_off = False

    def extend(self, logits: torch.Tensor) -> Tokens:
        """Choose the next token. Returns what the model has to read before the one after, or nothing at the end."""
        grammar, limit = self._grammar, self._prompt.max_tokens
        if grammar and self._vocabulary:
            logits = self._vocabulary.widen(logits).masked_fill(~grammar.allowed(len(self.tokens) >= limit), -math.inf)
        elif not self.tokens:
            logits = logits.index_fill(0, torch.tensor(self._ends), -math.inf)
        token = _sample(logits, self._prompt.temperature, self._rng)
        if token in self._ends:
            return []
        self.logprobs.append(float(logits.log_softmax(0)[token]))
        new = grammar.take([token]) if grammar else [token]
        self.tokens += new
        if grammar and grammar.finished:
            return []
        self.cut_off = len(self.tokens) >= limit + (CLOSING_TOKENS if grammar else 0)
        return [] if self.cut_off else new


class Decoder:
    def __init__(self, source: str) -> None:
        self._tokenizer, self._network = _load(source)
        config, ends = self._network.config, self._network.generation_config.eos_token_id
        self._rows = Seq2SeqRows(self._network) if config.is_encoder_decoder else CausalRows(self._network)
        self._context = getattr(config.get_text_config(), "max_position_embeddings", None) or math.inf
        ends = [self._tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])]
        self._ends = [token for token in dict.fromkeys(ends) if token is not None]
        self._markers = [token.content for token in self._tokenizer.added_tokens_decoder.values() if token.special]

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self._tokenizer, len(self._network.get_output_embeddings().weight), self._ends)

    def complete(self, prompts: Sequence[Prompt]) -> Iterator[tuple[int, Completion]]:
        for choosing, method in ((True, self._choose), (False, self._generate)):
            indices = [index for index, prompt in enumerate(prompts) if bool(prompt.options) == choosing]
            if indices:
                with torch.inference_mode():
                    completions = method([prompts[index] for index in indices])
                yield from zip(indices, completions, strict=True)

    def _encode(self, text: str) -> Tokens:
        return self._tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def _as_text(self, content: str) -> str:
        """Break up special tokens, so that no message can end its own turn."""
        for marker in self._markers:
            content = content.replace(marker, f"{marker[0]} {marker[1:]}")
        return content.encode(errors="replace").decode()

    def _prompt_tokens(self, messages: Sequence[Message]) -> Tokens:
        turns = [{"role": role, "content": self._as_text(content)} for role, content in messages]
        if not self._tokenizer.chat_template:
            text = "\n\n".join(turn["content"] for turn in turns)
            return self._tokenizer.encode(
                text if self._network.config.is_encoder_decoder else f"{text}\n\n", verbose=False
            )
        layout = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
        try:
            return self._encode(self._tokenizer.apply_chat_template(turns, **layout))
        except TemplateError as error:
            if messages[0].role != "system":
                raise ValueError(f"its chat template refuses the messages: {error}") from None
            return self._prompt_tokens(
                [Message("user", f"{messages[0].content}\n\n{messages[1].content}"), *messages[2:]]
            )

    def _start(self, prompts: Sequence[Prompt], begun: Sequence[Tokens]) -> tuple[torch.Tensor, list[int]]:
        """The first logits, and each prompt's count of tokens."""
        read = [self._prompt_tokens(prompt.messages) for prompt in prompts]
        # An encoder-decoder is trained on short answers, so it is not fed the opening of the `AnswerFrame`.
        reads_frame = not self._network.config.is_encoder_decoder
        openings = [self._encode(prompt.frame.opening) if prompt.frame and reads_frame else [] for prompt in prompts]
        counts = [len(tokens) + len(opening) for tokens, opening in zip(read, openings, strict=True)]
        for prompt, count in zip(prompts, counts, strict=True):
            room = 8 if prompt.options else prompt.max_tokens + (CLOSING_TOKENS if prompt.form else 0)
            if count + room > self._context:
                raise ValueError(f"{count} tokens of prompt and {room} of reply exceed its context of {self._context}")
        return self._rows.start(read, [opening + own for opening, own in zip(openings, begun, strict=True)]), counts

    def _generate(self, prompts: Sequence[Prompt]) -> list[Completion]:
        vocabulary = self._vocabulary if any(prompt.form for prompt in prompts) else None
        readable = vocabulary.for_model if vocabulary else list
        generations = [_Generation(prompt, vocabulary, self._ends) for prompt in prompts]
        logits, counts = self._start(prompts, [readable(generation.tokens) for generation in generations])
        active = generations
        while True:
            fed = [generation.extend(row) for generation, row in zip(active, logits, strict=True)]
            going = [row for row, tokens in enumerate(fed) if tokens]
            if not going:
                break
            self._rows.select(going)
            active, logits = [active[row] for row in going], self._rows.feed([readable(fed[row]) for row in going])
        completions = []
        for prompt, generation, count in zip(prompts, generations, counts, strict=True):
            if prompt.form:
                text = self._vocabulary.pieces.decode_str(generation.tokens)
            else:
                text = self._tokenizer.decode(generation.tokens, skip_special_tokens=True)
            framed = text.join(prompt.frame or AnswerFrame())
            completions.append(
                Completion(framed, count, len(generation.tokens), None, tuple(generation.logprobs), generation.cut_off)
            )
        return completions

    def _choose(self, prompts: Sequence[Prompt]) -> list[Completion]:
        """Choose among each prompt's options, by the probability of decoding each when only options can be decoded.

        So logits are needed only where the options' tokens differ, and a long option is not worse off than a short one.
        """
        spelt = [[(*self._encode(option), self._ends[0]) for option in prompt.options] for prompt in prompts]
        branch_points = [_branch_points(options) for options in spelt]
        first, counts = self._start(prompts, [[] for _ in prompts])
        logits: dict[tuple[int, tuple[int, ...]], torch.Tensor] = {(row, ()): own for row, own in enumerate(first)}
        if deeper := [(row, stem) for row, own in enumerate(branch_points) for stem in own if stem]:
            self._rows.select([row for row, _ in deeper])
            logits |= zip(deeper, self._rows.feed([list(stem) for _, stem in deeper]), strict=True)
        completions = []
        for row, prompt in enumerate(prompts):
            steps: list[list[float]] = [[] for _ in prompt.options]
            for stem, branches in branch_points[row].items():
                shares = dict(zip(branches, logits[row, stem][branches].log_softmax(0).tolist(), strict=True))
                for tokens, own in zip(spelt[row], steps, strict=True):
                    own += [shares[tokens[len(stem)]]] if tokens[: len(stem)] == stem else []
            totals = torch.tensor([sum(own) for own in steps], dtype=torch.float64)
            chosen = _sample(totals, prompt.temperature, random.Random(prompt.seed))
            probabilities = dict(zip(prompt.options, totals.softmax(0).tolist(), strict=True))
            framed = prompt.options[chosen].join(prompt.frame or AnswerFrame())
            completions.append(
                Completion(framed, counts[row], len(spelt[row][chosen]) - 1, probabilities, tuple(steps[chosen]))
            )
        return completions


def _branch_points(options: list[tuple[int, ...]]) -> dict[tuple[int, ...], list[int]]:
    """Each run of tokens after which the options differ, with the tokens that can follow it."""
    following: dict[tuple[int, ...], set[int]] = {}
    for tokens in options:
        for length, token in enumerate(tokens):
            following.setdefault(tokens[:length], set()).add(token)
    return {stem: sorted(tokens) for stem, tokens in following.items() if len(tokens) > 1}
