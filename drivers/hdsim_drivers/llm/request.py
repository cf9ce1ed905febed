"""The request to a language model, its reply, and the errors that stop a run."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from hdsim.errors import InputError


class ModelError(InputError):
    """A model could not be reached or loaded, or gave no valid reply."""


class CapReached(ModelError):
    """The next call would pass the user's cap on calls or tokens."""


class Message(NamedTuple):
    role: Literal["system", "user", "assistant"]
    content: str


class Draw(NamedTuple):
    """Which sample this is. Requests that differ only in this are sampled, and cached, apart."""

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

    `messages` hold only what the project or the user wrote, and end with the user's. Text from anywhere else goes in
    `outside`, by a label that the messages can refer to, and reaches the model through FATH.

    With `words`, the messages teach the form themselves, and a reply may be in words in place of JSON.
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
        """All that decides the reply."""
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
    text: str  # under FATH, only what lay inside the answer's tag
    value: Any = None  # an instance of the pydantic type, the parsed JSON, the chosen option, or else the text
    probabilities: dict[str, float] | None = None  # of the options, at temperature 1, where the model gives them
    token_logprobs: tuple[float, ...] | None = None  # of the tokens that the model chose, where it gives them
    error: str | None = None  # why there is no value; only `Model.attempt` returns such a reply
    calls: int = 1  # 2 after a repair
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached: bool = False  # the counts are then those of the call that first gave it
