"""Plain `--llm hf`: the Flan-T5 classifier of descriptions, wrapped as a language-model client."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from hdsim.extras import missing_extra
from hdsim_drivers.llm.cache import ReplyCache
from hdsim_drivers.llm.client import Completion, Prompt
from hdsim_drivers.llm.ledger import Ledger
from hdsim_drivers.llm.model import LanguageModel
from hdsim_drivers.llm.request import ModelError
from hdsim_drivers.styles.from_text.head import HEAD_FILE, read_labels, shipped_weights
from hdsim_drivers.styles.style import one_line

if TYPE_CHECKING:
    from hdsim_drivers.styles.from_text.features import Encoder

SPEC = "hf"


class EncoderClient:
    constrains = True
    batch_size = 8

    @cached_property
    def identity(self) -> str:
        """A hash of the weights and the code that turn a text into labels."""
        modules = ("features", "head", "keywords", "opposites", "wording")
        sources = [HEAD_FILE, *(HEAD_FILE.parents[1] / f"{name}.py" for name in modules)]
        return f"{SPEC} {hashlib.sha256(b''.join(source.read_bytes() for source in sources)).hexdigest()}"

    @cached_property
    def _encoder(self) -> "Encoder":
        try:
            from hdsim_drivers.styles.from_text.features import Encoder
        except ModuleNotFoundError:
            raise missing_extra(f"--llm '{SPEC}'", "lab") from None
        try:
            return Encoder()
        except Exception as error:  # the hub, safetensors and tokenizers each have errors of their own
            raise ModelError(f"--llm '{SPEC}' cannot be loaded: {one_line(str(error))[:300]}") from error

    def complete(self, prompts: Sequence[Prompt]) -> Iterator[tuple[int, Completion]]:
        for index, prompt in enumerate(prompts):
            text = prompt.messages[-1].content  # one at a time, so that no reading depends on its batch
            labels = read_labels(text, self._encoder([text])[0], shipped_weights(), self._encoder.odds)
            yield index, Completion(json.dumps({"labels": labels}), prompt.estimated_tokens, 0)


@lru_cache(maxsize=1)
def _client() -> EncoderClient:
    return EncoderClient()


def encoder_model(ledger: Ledger | None = None, cache: bool = True) -> LanguageModel:
    return LanguageModel(SPEC, _client(), ledger, ReplyCache() if cache else None)
