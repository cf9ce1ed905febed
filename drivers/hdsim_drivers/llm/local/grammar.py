"""Constrained decoding: holds a model's output to a JSON Schema or a regular expression, with llguidance."""

import json
from typing import Any

import torch
from llguidance import LLMatcher, LLTokenizer, TokenizerWrapper
from llguidance.hf import from_tokenizer

MAX_STRING = 600  # characters, where the schema sets no limit
MAX_ITEMS = 16
NUMBER_STEP = 0.0001  # numbers are multiples of this, or a small model may write digits for ever
_LAYOUT: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_CLOSERS, _LINE_CLOSERS = '"]},', "\n).:"
_NAMED_SCHEMAS = ("properties", "$defs", "definitions")
_SCHEMAS = ("items", "prefixItems", "anyOf", "oneOf", "allOf", "additionalProperties")


def bounded(schema: Any) -> Any:
    """The schema, narrowed so that every string, array and number ends, and objects have no keys but their own."""
    if isinstance(schema, list):
        return [bounded(member) for member in schema]
    if not isinstance(schema, dict):
        return schema
    narrow = {key: bounded(value) if key in _SCHEMAS else value for key, value in schema.items()}
    for key in set(_NAMED_SCHEMAS) & set(schema):
        narrow[key] = {name: bounded(member) for name, member in schema[key].items()}
    if "enum" in schema or "const" in schema:
        return narrow
    kinds = schema.get("type", ())
    if "string" in kinds:
        narrow.setdefault("maxLength", max(MAX_STRING, schema.get("minLength", 0)))
    if "array" in kinds:
        narrow.setdefault("maxItems", max(MAX_ITEMS, schema.get("minItems", 0)))
    if "number" in kinds:
        narrow.setdefault("multipleOf", NUMBER_STEP)
    if "properties" in schema:
        narrow.setdefault("additionalProperties", False)
    return narrow


class _PaddedVocabulary:
    """A SentencePiece vocabulary, such as T5's, with the bytes that it lacks (braces among them) added at its end."""

    bos_token_id = None

    def __init__(self, tokenizer: Any, size: int) -> None:
        self.eos_token_id, self.special_token_ids = tokenizer.eos_token_id, list(tokenizer.all_special_ids)
        pieces = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
        self.tokens = [piece.replace("▁", " ").encode() for piece in pieces] + [b""] * (size - len(pieces))
        self.tokens += sorted({bytes([byte]) for byte in range(255)} - set(self.tokens))
        self._ids = {piece: number for number, piece in enumerate(self.tokens)}

    def __call__(self, text: bytes | str) -> list[int]:
        rest, found = text.encode() if isinstance(text, str) else text, []
        while rest:
            piece = next(rest[:end] for end in range(min(len(rest), 24), 0, -1) if rest[:end] in self._ids)
            found.append(self._ids[piece])
            rest = rest[len(piece) :]
        return found


class Vocabulary:
    """A model's tokens as bytes. Those from `size` on are not the model's: to it they are all the unknown token."""

    def __init__(self, tokenizer: Any, size: int, ends: list[int]) -> None:
        self._size, self._unknown = size, tokenizer.unk_token_id
        if self._unknown is not None and self._unknown in tokenizer.encode("{", add_special_tokens=False):
            self.pieces = LLTokenizer(TokenizerWrapper(_PaddedVocabulary(tokenizer, size)))
        else:
            self.pieces = from_tokenizer(tokenizer, max(size, len(tokenizer)), ends)
        self.closers, self.line_closers = self._tokens(_CLOSERS), [*ends, *self._tokens(_LINE_CLOSERS)]

    def _tokens(self, marks: str) -> list[int]:
        return [tokens[0] for mark in marks if len(tokens := self.pieces.greedy_tokenize(mark)) == 1]

    def for_model(self, tokens: list[int]) -> list[int]:
        return [token if token < self._size else self._unknown for token in tokens]

    def widen(self, logits: torch.Tensor) -> torch.Tensor:
        extra = self.pieces.vocab_size - self._size
        return torch.cat([logits, logits[self._unknown or 0].repeat(extra)]) if extra > 0 else logits


class Grammar:
    """The state of one reply under its schema or pattern."""

    def __init__(self, vocabulary: Vocabulary, form: dict[str, Any] | str) -> None:
        if isinstance(form, str):
            grammar, self._closers = LLMatcher.grammar_from_regex(form), vocabulary.line_closers
        else:
            layout: Any = {"coerce_one_of": True, **_LAYOUT}
            grammar = LLMatcher.grammar_from_json_schema(json.dumps(bounded(form)), defaults=layout)
            self._closers = vocabulary.closers
        self._matcher = LLMatcher(vocabulary.pieces, grammar, log_level=0)
        self._check()

    @property
    def finished(self) -> bool:
        return self._matcher.is_stopped()

    def allowed(self, hurry: bool) -> torch.Tensor:
        """A mask of the tokens that may come next. With `hurry`, only a closing token, if one is allowed."""
        mask = torch.frombuffer(bytearray(self._matcher.compute_logit_bias()), dtype=torch.uint8) > 0
        self._check()
        closer = next((token for token in self._closers if hurry and mask[token]), None)
        return mask if closer is None else torch.arange(len(mask)) == closer

    def take(self, tokens: list[int]) -> list[int]:
        """Consume `tokens`, and return them with those that the schema then leaves no choice about."""
        self._matcher.consume_tokens(tokens)
        forced = [] if self.finished else self._matcher.compute_ff_tokens()
        self._matcher.consume_tokens(forced)
        self._check()
        return tokens + forced

    def _check(self) -> None:
        if self._matcher.is_error():
            raise ValueError(f"the schema cannot be enforced: {self._matcher.get_error()}")
