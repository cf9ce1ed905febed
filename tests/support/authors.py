"""A scripted author's replies, stage by stage. They test plumbing only."""

import json

from hdsim_drivers.llm.model import LanguageModel
from hdsim_drivers.styles.from_text import chat
from hdsim_drivers.styles.from_text.chat import ChatAuthor
from support.models import ScriptedClient

STAGES = (chat.PROSE, chat.STATEMENTS, chat.PROGRAM, chat.REVISION, chat.LAPSES)


def edits(**amounts):
    return [{"kind": kind, "amount": amount} for kind, amount in amounts.items()]


def statement(trait, measure, change, words="Something is misjudged."):
    return {"trait": trait, "misperception": words, "measure": measure, "change": change}


def program(personality=(), physiology=(), attention=()):
    return {"personality": personality, "physiology": physiology, "attention": attention}


COURIER = {
    "description": "This driver is worn out, and looks at a parcel now and then.",
    "misperceptions": {
        "personality": None,
        "physiology": statement("fatigued", "reaction", "up"),
        "attention": statement("distracted", "slowest_reaction", "up"),
    },
    "program": program(physiology=edits(delay=0.6), attention=edits(glance=1.0)),
    "revision": [{"text": "Worse.", "edits": edits(delay=0.7)}, {"text": "Worse still.", "edits": edits(delay=0.8)}],
    "lapses": {
        "lapses": [{"text": "Reads.", "edits": edits(glance=1.0)}, {"text": "Drifts.", "edits": edits(delay=1.5)}]
    },
}


def replying(replies):
    """A function of a prompt's last message. A list holds a stage's successive replies, and its last is repeated."""
    counts = dict.fromkeys(replies, 0)

    def answer(contents):
        purpose = next(stage.purpose for text in reversed(contents) for stage in STAGES if stage.question in text)
        options = replies[purpose] if isinstance(replies[purpose], list) else [replies[purpose]]
        reply = options[min(counts[purpose], len(options) - 1)]
        counts[purpose] += 1
        return reply if isinstance(reply, str) else json.dumps(reply)

    return answer


def scripted_author(replies):
    """The author, and its client, which keeps the prompts."""
    answer = replying(replies)

    def framed(prompt):
        return answer([message.content for message in prompt.messages]).join(prompt.frame or ("", ""))

    client = ScriptedClient(framed)
    return ChatAuthor(LanguageModel("scripted", client)), client
