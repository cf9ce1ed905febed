"""A language model as the chooser that makes a deliberating driver's tactical choices."""

from collections.abc import Sequence

from hdsim_drivers.deliberation.situation import Decision, Situation
from hdsim_drivers.llm.interface import Message, Request
from hdsim_drivers.llm.model import LanguageModel

SYSTEM = (
    "You are driving a car. You are told what you see, and you choose your next move. "
    "Get on with your journey when that is safe, and hold back when it is not."
)
ANSWER_TOKENS = 24


def question_of(situation: Situation) -> str:
    return f"{situation.question} Answer {situation.options.proceed} or {situation.options.hold}."


def choice_request(situation: Situation) -> Request:
    """The request for one choice. Signs and messages are untrusted, so they go in `outside` (see `Request`)."""
    return Request(
        [Message("system", SYSTEM), Message("user", f"{situation.text}\n\n{question_of(situation)}")],
        options=situation.options,
        outside=situation.outside,
        max_tokens=ANSWER_TOKENS,
        purpose=f"driver {situation.actor}'s choice at {situation.t:.1f} s",
    )


def ask_model(model: LanguageModel, situations: Sequence[Situation]) -> list[Decision | None]:
    """Ask the model for each decision. A clear road with no sign or message costs no call.

    An unusable reply raises `ModelError`, unless there was a sign or message: whoever wrote it must not be able to stop
    the run. The controller then decides, and the event says why.
    """
    decisions: list[Decision | None] = [None] * len(situations)
    plain = [index for index, each in enumerate(situations) if not (each.outside or each.is_clear_road)]
    exposed = [index for index, each in enumerate(situations) if each.outside]
    for indices, ask in ((plain, model.ask), (exposed, model.attempt)):
        for index, reply in zip(indices, ask([choice_request(situations[index]) for index in indices]), strict=True):
            notes = {"rejected": reply.error} if reply.error else {}
            decisions[index] = Decision(reply.value, reply.probabilities, notes)
    return decisions
