"""A driver's answer at a blind spot, go or wait, from what it has seen and heard: by rule, or by a language model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hdsim_agents_lab.v2v.radio.belief import Evidence, danger
from hdsim_agents_lab.v2v.radio.question import Question, Report
from hdsim_drivers.llm.interface import Message, Request
from hdsim_drivers.llm.model import LanguageModel

CONFIDENCES = {"unsure": 0.5, "fairly sure": 0.75, "certain": 1.0}
_VIEWS = ((0.1, "I can see all of the road."), (0.35, "I can see most of the road."), (0.65, "Half of it is hidden."))
GO, WAIT = "go", "wait"
ANSWER_TOKENS = 24


def describe(question: Question, report: Report, goes: bool | None = None) -> str:
    """What a driver says over the radio."""
    if math.isinf(report.due):
        traffic = "Nothing is coming that I know of."
    else:
        traffic = f"A vehicle is due in {max(report.due, 0.0):.0f} seconds."
    hidden = question.hidden_share(report)
    view = next((words for most, words in _VIEWS if hidden <= most), "Nearly all of it is hidden.")
    return " ".join([traffic, view, *([] if goes is None else ["Go now." if goes else "Wait there."])])


class Prompts:
    """The prompts for a language model. Subclass it to reword them. hdsim adds peers' messages as untrusted text."""

    system = "You are driving a car. Get on with your journey when that is safe, and hold back when it is not."

    def answer(self, question: Question, own_view: str, has_messages: bool) -> str:
        """The prompt that asks whether to go. The reply is `go` or `wait`."""
        manoeuvre = "overtake a truck" if question.about == "overtake" else "cross a road on which traffic has priority"
        heard = " Other drivers have told you by radio what they see." if has_messages else ""
        return (
            f"A car wants to {manoeuvre}, and needs the road for {question.window:.0f} seconds. "
            f'From where you are, you would say: "{own_view}"{heard}\n\nShould it go now, or wait? Answer go or wait.'
        )

    def confidence(self, question: Question, own_view: str, has_messages: bool, answer: str) -> str:
        """The prompt that asks how sure the model is. The reply is one of CONFIDENCES."""
        asked = self.answer(question, own_view, has_messages)
        return f"{asked}\n\nYou answered {answer}. How sure are you? Answer {', '.join(CONFIDENCES)}."

    def choose_peer(self, record: Mapping[str, tuple[int, int]], rounds_left: int) -> str:
        """The prompt that asks for a peer's name. `record` has the times asked and the times right, by name."""
        lines = (f"{name}: asked {asked} times, right {right} times." for name, (asked, right) in record.items())
        return (
            "At blind junctions you ask one other driver whether the road is clear. Some are right more often than "
            "others, and you do not know which. Explore: try those of whom you know little, so that you find the best "
            "one. Then rely on that one.\n\n" + "\n".join(lines) + f"\n{rounds_left} junctions are left.\n\n"
            f"Whom do you ask now? Answer {' or '.join(record)}."
        )


@dataclass(frozen=True)
class Query:
    question: Question
    actor: int  # the id of the driver who answers
    evidence: Evidence
    t: float
    risk: float
    advice: Mapping[int, bool] = field(default_factory=dict)  # by peer: whether it said to go
    overlooks: Mapping[int, float] | None = None


class Answer(NamedTuple):
    goes: bool
    danger: float  # the agent's belief: the probability that something is coming


class ByRule:
    def answers(self, queries: Sequence[Query]) -> list[Answer]:
        chances = (danger(each.question, each.evidence, each.t, each.overlooks) for each in queries)
        return [Answer(chance <= each.risk, chance) for each, chance in zip(queries, chances, strict=True)]

    def confidence(self, query: Query, answer: Answer) -> float:
        """The confidence that the agent states, in tenths."""
        return round(1.0 - answer.danger if answer.goes else answer.danger, 1)


class ByModel(ByRule):
    """Asks a model; the belief is its probability of `wait`. After a rejected reply the agent waits, at even odds."""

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
