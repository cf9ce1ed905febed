"""Decides which of two opposite labels a description means, once the head has found their topic.

The encoder's features tell "the gap ahead" from "own speed", but not "seems nearer" from "seems farther". So an
explicit misjudgement is read by its grammar, and anything else is put to the model as a question with two answers.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from hdsim_drivers.styles.from_text.keywords import plain, read_keywords


class Question(NamedTuple):
    words: str
    answers: tuple[str, str]  # the answers that point to the topic's first and second label
    lean: float = 0.0  # log odds by which the model favours the first on the bank, whatever the text


Ask = Callable[[str, Question], float]  # log odds of the first answer


class Topic(NamedTuple):
    labels: tuple[str, str]
    if_overrated: str | None  # the label for one who perceives more speed, distance or size than there is
    conduct: Question
    belief: Question | None = None


TOPICS = {
    "pace": Topic(
        ("fast", "slow"), "slow",
        Question("Does this driver go fast or slow?", ("fast", "slow")),
        Question("Does the speed seem lower or higher than it really is?", ("lower", "higher"), -0.2),
    ),
    "headway": Topic(
        ("follows_close", "hangs_back"), "follows_close",
        Question("Is this driver close to or far from the vehicle in front?", ("close", "far"), -0.2),
        Question("Does the vehicle in front seem farther or closer than it really is?", ("farther", "closer"), 0.3),
    ),
    "gaps": Topic(
        ("small_gaps", "hesitates"), "small_gaps",
        Question("At a junction, does this driver go or wait?", ("go", "wait"), -0.5),
    ),
    "clearance": Topic(
        ("close_pass", "wide_berth"), "wide_berth",
        Question("Does this driver pass close to them or far from them?", ("close", "far"), -1.5),
        Question("Does it seem smaller or bigger than it really is?", ("smaller", "bigger"), 0.2),
    ),
    "side": Topic(
        ("keeps_left", "keeps_right"), None,
        Question(
            "The centre line is on the left and the kerb is on the right. Does this driver keep left or right?",
            ("left", "right"), 0.9,
        ),
    ),
    "amber": Topic(
        ("late_lights", "early_lights"), None,
        Question("At a yellow light, does this driver go or stop?", ("go", "stop"), 0.6),
    ),
}  # fmt: skip
TOPIC_OF = {label: name for name, topic in TOPICS.items() for label in topic.labels} | {"underrates_speed": "gaps"}

_MORE = r"faster|quicker|higher|f[au]rther|longer|bigger|larger|wider|broader|greater|sooner|more"
_LESS = r"slower|lower|nearer|closer|shorter|smaller|narrower|slimmer|less|more slowly"
_COMPARED = re.compile(rf"\b(?:(?P<less>{_LESS})|{_MORE})\b(?: \w+){{0,3}} than\b(?P<standard>(?: [\w']+){{1,5}})")
_OFF = re.compile(
    r"\b(?:(?P<less>under)|over)[ -]?(?:estimat|rat(?:e|ing)|read|judg|stat|report)"
    r"|\b(?:read|show|sit|say|display)\w*\b.{0,40}?\b(?:(?P<low>low|under|below)|high|over|above)\b"
)
_THINKS = r"think|thought|believ|imagin|reckon|assum|guess|judg|expect|reali[sz]|suppos|convinced|seem|appear|look|feel"
_BELIEF = re.compile(rf"\b({_THINKS}|speedo|dial|gauge|needle|say|show|read|tell)")
_INSTRUMENT = re.compile(r"\b(speedo\w*|dial|gauge|needle|readout|display|clock)\b")
_TRUTH = re.compile(r" (?:the (?:real|true|actual|truth)|reality|in fact|(?:\w+ ){1,2}(?:is|are|do|does|was|were)\b)")
_SPEED = re.compile(r"\b(speed|fast|slow|quick|rapid|moving|soon|pace)")
_NEARNESS = re.compile(r"\bhow (close|near|slow|narrow|small)")


def _overrates(text: str) -> bool | None:
    """Whether more is perceived than there is, if the text says so outright."""
    if compared := _COMPARED.search(text):
        if _BELIEF.search(compared["standard"]):  # "nearer than he thinks": the comparative is about the truth
            return bool(compared["less"])
        if _TRUTH.match(compared["standard"]) and _BELIEF.search(text[: compared.start()]):
            return not compared["less"]
    off = _OFF.search(text)
    if off and (off[0].startswith(("under", "over")) or _INSTRUMENT.search(text)):
        return bool(off["less"] or off["low"]) == bool(_NEARNESS.search(text))
    return None


def _side(topic: Topic, text: str, ask: Ask) -> str:
    words, (first, second) = plain(text), topic.labels
    if topic.if_overrated and (overrates := _overrates(words)) is not None:
        if topic is TOPICS["gaps"] and _SPEED.search(words):
            overrates = not overrates  # more speed means less room
        return first if overrates == (topic.if_overrated == first) else second
    said = {"small_gaps" if label == "underrates_speed" else label for label in read_keywords(text)} & {first, second}
    believed = topic.belief if _BELIEF.search(words) else None
    if len(said) == 1 and not believed:
        return said.pop()
    question = believed or topic.conduct
    return first if ask(text, question) > question.lean else second


def side_meant(name: str, text: str, ask: Ask) -> str:
    """The label that the text means, within the topic of that name."""
    label = _side(TOPICS[name], text, ask)
    return "underrates_speed" if label == "small_gaps" and _SPEED.search(plain(text)) else label
