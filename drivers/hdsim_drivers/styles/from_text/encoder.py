"""Plain `--llm hf`: labels a description with a linear head on Flan-T5's features, as a language-model client.

The head scores each label from the features and the keywords' vote. Opposites share one score, that of their topic.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hdsim.errors import missing_extra
from hdsim.io.plain_text import one_line
from hdsim.jit import Floats
from hdsim_drivers.llm.cache import ReplyCache
from hdsim_drivers.llm.interface import Completion, ModelError, Prompt
from hdsim_drivers.llm.ledger import Ledger
from hdsim_drivers.llm.model import LanguageModel
from hdsim_drivers.styles.from_text.keywords import clauses, keyword_labels, read_keywords
from hdsim_drivers.styles.from_text.misperceptions import CATALOGUE, DISTRACTIONS, TRAITS
from hdsim_drivers.styles.from_text.opposites import TOPIC_OF, TOPICS, Ask, side_meant

if TYPE_CHECKING:
    from hdsim_drivers.styles.from_text.features import Encoder

HEAD_FILE = Path(__file__).parent / "data" / "head.npz"  # written by hdsim_validation.fit_style_encoder
# A label holds if its score is above zero. Keywords vote for one that they find, and against one that they find denied.
KEYWORD_VOTE, PARTICULAR_VOTE = 2.0, 6.0
WORTH_A_GUESS = -3.5  # a score above this is enough for the likeliest particular label, if there is any
PARTICULAR = tuple(dict.fromkeys(TOPIC_OF.get(label, label) for label in CATALOGUE if label not in TRAITS))
ANY_PARTICULAR = "particular"  # scores whether any PARTICULAR label (no trait) holds, which is easier than which
OUTPUTS = (*TRAITS, *PARTICULAR, *DISTRACTIONS, ANY_PARTICULAR)

SPEC = "hf"


@cache
def shipped_weights() -> Floats:
    """The head's weights, of shape (features + 1, outputs). The last row holds the biases."""
    with np.load(HEAD_FILE) as head:
        return head["weights"].astype(float)


def keyword_votes(text: str) -> Floats:
    votes: dict[str, float] = {}
    for clause in clauses(text):
        for label, holds in keyword_labels(clause).items():
            for each in (label, "distracted") if label in DISTRACTIONS else (TOPIC_OF.get(label, label),):
                votes[each] = max(votes.get(each, -1.0), 1.0 if holds else -1.0)
    return np.array([votes.get(it, 0.0) * (PARTICULAR_VOTE if it in PARTICULAR else KEYWORD_VOTE) for it in OUTPUTS])


def read_labels(text: str, features: Floats, weights: Floats, ask: Ask) -> dict[str, str]:
    """The labels that hold, surest first, each with the part of the text that says so, if that is known."""
    scores = dict(zip(OUTPUTS, features @ weights[:-1] + weights[-1] + keyword_votes(text), strict=True))
    likeliest = max(PARTICULAR, key=scores.__getitem__)
    if scores.pop(ANY_PARTICULAR) > 0.0:
        scores[likeliest] -= WORTH_A_GUESS
    found = [label for label in sorted(scores, key=lambda it: -scores[it]) if scores[label] > 0.0]
    if "distracted" not in found:
        found = [label for label in found if label not in DISTRACTIONS]
    found = [side_meant(label, text, ask) if label in TOPICS else label for label in found]
    alone = len(clauses(text)) == 1 or len(set(found) - set(DISTRACTIONS)) == 1
    said = read_keywords(text)
    return {label: said.get(label, text if alone else "") for label in found}


class EncoderClient:
    constrains = True
    batch_size = 8

    @cached_property
    def identity(self) -> str:
        """A hash of the weights and the code that turn a text into labels."""
        modules = ("encoder", "features", "keywords", "opposites")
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


_client = cache(EncoderClient)  # so that a process loads the weights once


def encoder_model(ledger: Ledger | None = None, cache: bool = True) -> LanguageModel:
    return LanguageModel(SPEC, _client(), ledger, ReplyCache() if cache else None)
