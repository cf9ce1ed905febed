"""How an agent turns what it has seen and heard into an answer: by rule, or through a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hdsim_agents_lab.uncertainty.tracker import GO, WAIT
from hdsim_agents_lab.v2v.radio.belief import Evidence, danger
from hdsim_agents_lab.v2v.radio.question import Question
from hdsim_agents_lab.v2v.radio.words import CONFIDENCES, Prompts, describe
from hdsim_drivers.llm.model import LanguageModel
from hdsim_drivers.llm.request import Message, Request

ANSWER_TOKENS = 24


@dataclass(frozen=True)
class Query:
    question: Question
    actor: int  # who answers
    evidence: Evidence
    t: float
    risk: float
    advice: Mapping[int, bool] = field(default_factory=dict)  # by peer: it said to go
    overlooks: Mapping[int, float] | None = None


class Answer(NamedTuple):
    goes: bool
    danger: float  # the chance, in the agent's own mind, that something is coming


class ByRule:
    def answers(self, queries: Sequence[Query]) -> list[Answer]:
        chances = (danger(each.question, each.evidence, each.t, each.overlooks) for each in queries)
        return [Answer(chance <= each.risk, chance) for each, chance in zip(queries, chances, strict=True)]

    def confidence(self, query: Query, answer: Answer) -> float:
        """As it would be stated: in tenths."""
        return round(1.0 - answer.danger if answer.goes else answer.danger, 1)


class ByModel(ByRule):
    """The belief is the model's probability of `wait`. After a rejected reply the agent waits, and knows nothing."""

    def __init__(self, model: LanguageModel, prompts: Prompts) -> None:
        self._model, self._prompts = model, prompts

    def answers(self, queries: Sequence[Query]) -> list[Answer]:
        requests = [self._request(each, self._prompts.answer(*_told(each)), (GO, WAIT)) for each in queries]
        return [
            Answer(reply.value == GO, (reply.probabilities or {}).get(WAIT, {GO: 0.0, WAIT: 1.0}.get(reply.value, 0.5)))
            for reply in self._model.attempt(requests)
        ]

    def confidence(self, query: Query, answer: Answer) -> float:
        prompt = self._prompts.confidence(*_told(query), GO if answer.goes else WAIT)
        [reply] = self._model.attempt([self._request(query, prompt, tuple(CONFIDENCES))])
        return CONFIDENCES.get(reply.value, 0.5)

    def _request(self, query: Query, prompt: str, options: Sequence[str]) -> Request:
        heard = (
            describe(query.question, reports[-1], query.advice.get(peer))
            for peer, reports in query.evidence.items()
            if peer != query.actor
        )
        return Request(
            [Message("system", self._prompts.system), Message("user", prompt)],
            options=options,
            outside={f"radio message {number}": words for number, words in enumerate(heard, 1)},
            max_tokens=ANSWER_TOKENS,
            purpose=f"agent {query.actor}'s answer",
        )


def _told(query: Query) -> tuple[Question, str, bool]:
    return query.question, describe(query.question, query.evidence[query.actor][-1]), len(query.evidence) > 1
