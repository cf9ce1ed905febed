"""The protocol of a language-model client. `Model` adds validation, repair, FATH, the cache and the ledger."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from hdsim_drivers.llm.request import Message

BYTES_PER_TOKEN = 3  # fewer than English takes, so that estimates err on the high side
REASONING_TOKENS = 4000  # a reasoning model's thoughts count against the limit on its reply


class AnswerFrame(NamedTuple):
    """The text around an answer. A client that constrains its decoding writes it; another's model has to."""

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
