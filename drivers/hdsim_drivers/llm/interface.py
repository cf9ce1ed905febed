"""The interface of a language model: requests and replies, and the protocol of a client.

A caller gives `LanguageModel` a `Request`, and gets a validated `Reply`. For each call that this takes, a `Client` is
given a `Prompt`, and returns a `Completion`.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from pydantic import BaseModel

from hdsim.errors import InputError

BYTES_PER_TOKEN = 3  # fewer than English takes, so that estimates err on the high side
REASONING_TOKENS = 4000  # a reasoning model's thoughts count against the limit on its reply


class ModelError(InputError):
    """A model could not be reached or loaded, or gave no valid reply."""


class CapReached(ModelError):
    """The next call would pass the user's cap on calls or tokens."""


class Message(NamedTuple):
    role: Literal["system", "user", "assistant"]
    content: str


class Draw(NamedTuple):
    """Identifies one random sample. Requests that differ only in this are sampled, and cached, separately."""

    seed: int
    agent: int | str
    number: int


class PlainTextForm(NamedTuple):
    """A schema's content as plain words, which take fewer tokens and which a small model finds easier."""

    read: Callable[[str], object]  # gives a document for the schema, or raises `InvalidReply`
    pattern: str  # a regular expression; a client that constrains its decoding keeps to it in place of the schema


@dataclass(frozen=True)
class Request:
    """Asks for free text, for JSON that fits `schema`, or for one of `options`.

    `messages` hold only what the project or the user wrote, and end with the user's. Any other text is untrusted, and
    goes in `outside` under a label. FATH (Formatting AuThentication with Hash-based tags, see fath.py) shields it.

    With `words`, a reply may be plain text in place of JSON, in a form that the messages themselves explain.
    """

    messages: Sequence[Message]
    schema: Mapping[str, Any] | type[BaseModel] | None = None
    options: Sequence[str] = ()
    outside: Mapping[str, str] = field(default_factory=dict)
    max_tokens: int = 256
    temperature: float = 0.0
    draw: Draw | None = None  # needed when the temperature is above 0
    purpose: str = ""  # a word for the record and for error messages; the model does not see it
    words: PlainTextForm | None = None

    def __post_init__(self) -> None:
        if not self.messages or self.messages[-1].role != "user":
            raise ValueError("a request ends with a message from the user")
        if self.schema is not None and self.options:
            raise ValueError("a request has a schema or options, not both")
        if len({option.strip().casefold() for option in self.options} - {""}) < len(self.options):
            raise ValueError(f"options must be distinct and not empty: {list(self.options)}")
        if self.temperature > 0.0 and self.draw is None:
            raise ValueError("a sampled request needs a draw")

    @property
    def json_schema(self) -> dict[str, Any] | None:
        if isinstance(self.schema, type):
            return self.schema.model_json_schema()
        return None if self.schema is None else dict(self.schema)

    def to_json(self) -> dict[str, Any]:
        """Everything that decides the reply, as JSON."""
        return {
            "messages": [message._asdict() for message in self.messages],
            "schema": self.json_schema,
            "options": list(self.options),
            "outside": dict(self.outside),
            "max_tokens": self.max_tokens,
            "temperature": float(self.temperature),
            "draw": self.draw._asdict() if self.draw and self.temperature > 0.0 else None,
            **({"pattern": self.words.pattern} if self.words else {}),
        }

    def digest(self, *salt: object) -> str:
        return hashlib.sha256(json.dumps([*salt, self.to_json()]).encode()).hexdigest()


@dataclass(frozen=True)
class Reply:
    text: str  # with outside text, only what lay between the answer's tags
    value: Any = None  # an instance of the pydantic type, the parsed JSON, the chosen option, or else the text
    probabilities: dict[str, float] | None = None  # of the options, at temperature 1, where the model gives them
    token_logprobs: tuple[float, ...] | None = None  # of the tokens that the model chose, where it gives them
    error: str | None = None  # why there is no value; only `LanguageModel.attempt` returns such a reply
    calls: int = 1  # 2 after a repair
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached: bool = False  # the counts are then those of the call that first gave it


class AnswerFrame(NamedTuple):
    """The text around an answer. A client that constrains its decoding adds it; otherwise the model must write it."""

    opening: str = ""
    closing: str = ""


@dataclass(frozen=True)
class Prompt:
    messages: tuple[Message, ...]
    schema: dict[str, Any] | None = None
    options: tuple[str, ...] = ()
    frame: AnswerFrame | None = None
    max_tokens: int = 256  # of the answer, without its frame
    temperature: float = 0.0
    seed: int = 0
    pattern: str | None = None  # for a client that constrains its decoding, in place of the schema

    @property
    def form(self) -> dict[str, Any] | str | None:
        return self.pattern or self.schema

    @property
    def estimated_tokens(self) -> int:
        return sum(estimate_tokens(message.content) for message in self.messages)


@dataclass(frozen=True)
class Completion:
    text: str
    prompt_tokens: int
    completion_tokens: int
    probabilities: dict[str, float] | None = None
    token_logprobs: tuple[float, ...] | None = None
    cut_off: bool = False
    refused: bool = False


class Client(Protocol):
    constrains: bool  # its replies keep to the schema, options and frame whatever the model does
    batch_size: int

    @property
    def identity(self) -> str:
        """What tells this model from any other in the cache. It holds no secret."""

    def complete(self, prompts: Sequence[Prompt]) -> Iterator[tuple[int, Completion]]:
        """Each completion with the index of its prompt, in any order. Raises `ModelError` after those that it has."""
        ...


def estimate_tokens(text: str) -> int:
    digits = sum(map(str.isdigit, text))  # many tokenizers spend a token on each
    return digits + (len(text.encode(errors="replace")) - digits) // BYTES_PER_TOKEN + 4
