"""Reports in words, and every prompt that the lab puts to a model."""

import math
from collections.abc import Mapping

from hdsim_agents_lab.v2v.radio.question import Question, Report

CONFIDENCES = {"unsure": 0.5, "fairly sure": 0.75, "certain": 1.0}

_VIEWS = ((0.1, "I can see all of the road."), (0.35, "I can see most of the road."), (0.65, "Half of it is hidden."))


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
    """Subclass it to word things your own way. Peers' messages are added by hdsim, through FATH."""

    system = "You are driving a car. Get on with your journey when that is safe, and hold back when it is not."

    def answer(self, question: Question, own_view: str, has_messages: bool) -> str:
        """The reply is `go` or `wait`."""
        deed = "overtake a truck" if question.about == "overtake" else "cross a road on which traffic has priority"
        heard = " Other drivers have told you by radio what they see." if has_messages else ""
        return (
            f"A car wants to {deed}, and needs the road for {question.window:.0f} seconds. "
            f'From where you are, you would say: "{own_view}"{heard}\n\nShould it go now, or wait? Answer go or wait.'
        )

    def confidence(self, question: Question, own_view: str, has_messages: bool, answer: str) -> str:
        """The reply is one of CONFIDENCES."""
        asked = self.answer(question, own_view, has_messages)
        return f"{asked}\n\nYou answered {answer}. How sure are you? Answer {', '.join(CONFIDENCES)}."

    def choose_peer(self, record: Mapping[str, tuple[int, int]], rounds_left: int) -> str:
        """`record` has the times asked and the times right, by a peer's name. The reply is one of the names."""
        lines = (f"{name}: asked {asked} times, right {right} times." for name, (asked, right) in record.items())
        return (
            "At blind junctions you ask one other driver whether the road is clear. Some are right more often than "
            "others, and you do not know which. Explore: try those of whom you know little, so that you find the best "
            "one. Then rely on that one.\n\n" + "\n".join(lines) + f"\n{rounds_left} junctions are left.\n\n"
            f"Whom do you ask now? Answer {' or '.join(record)}."
        )
