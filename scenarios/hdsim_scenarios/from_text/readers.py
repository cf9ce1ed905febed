"""Parses a sentence: finds the nearest catalogue entry by TF-IDF, an encoder or a chat model, and details by rules."""

import hashlib
import json
import math
import re
from collections import Counter
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from pydantic import Field

from hdsim.errors import missing_extra
from hdsim.io.files import cache_folder, replacing
from hdsim.io.plain_text import one_line
from hdsim.jit import Floats
from hdsim_drivers.llm.interface import Message, ModelError, Request
from hdsim_drivers.llm.specs import LIBRARY, open_model, parse_spec
from hdsim_drivers.perception.program import Strict
from hdsim_drivers.styles.from_text.examples import Labelled, parse_labelled
from hdsim_drivers.styles.from_text.keywords import plain, read_keywords
from hdsim_drivers.styles.library import LAYER_TRAITS, STYLES
from hdsim_scenarios.catalogue import descriptions

Kind = Literal["car", "van", "truck", "bus", "motorcycle"]
Weather = Literal["clear", "rain", "fog", "night"]

BUSY = 20  # background vehicles, if the sentence speaks of heavy traffic

ENCODER = "sentence-transformers/all-mpnet-base-v2"
STEM = 5  # letters of a word that are kept as its stem
WORDS_WEIGHT = 0.5  # the weight of TF-IDF similarity, where the encoder's has 1
RIDGE = 0.3
DOUBTFUL = {False: 0.2, True: 0.35}  # a match is doubtful below this similarity; without and with the encoder
SHOWN = 4  # examples that a chat model is shown


class ScenarioRequest(Strict):
    """What a sentence asks for. All but the entry may be None, for what the sentence does not say."""

    entry: str
    kind: Kind | None = None  # of the other party, or of the vehicle that hides a pedestrian
    style: str | None = None
    weather: Weather | None = None
    road: Literal["highway", "town"] | None = None
    ego_speed: float | None = Field(default=None, ge=0.0)  # m/s
    speed: float | None = Field(default=None, ge=0.0)  # m/s, of the other party
    distance: float | None = Field(default=None, ge=0.0)  # m
    vehicles: int | None = Field(default=None, ge=0)  # in the background
    left_out: tuple[str, ...] = ()


_KINDS = {
    "truck": r"trucks?|truckers?|lorry|lorries|hgv|semi|tractor|articulated",
    "bus": r"bus|buses|coach",
    "van": r"vans?|pickup|pick-up|minivan",
    "motorcycle": r"motor ?(bike|cycl)\w*|scooter|moped|biker",
}
_WEATHERS = {
    "fog": r"fog\w*|mist\w*|haz[ey]",
    "rain": r"rain\w*|wet|downpour|drizzl\w*|storm\w*|slippery",
    "night": r"(mid)?night(time)?(?![- ]shift)|dark(ness)?|dusk",
}
_ROADS = {"highway": r"highway|motorway|freeway|interstate|autobahn|expressway", "town": r"town|city|urban|downtown"}
_BUSY = r"(heavy|dense|busy|thick) (traffic|road|street|highway|motorway|junction|intersection)|rush.hour|congest\w+"
_UNSUPPORTED = (
    r"snow\w*|ic[ey]|hail|glare|low sun|wind[sy]?|crosswind|deer|dogs?|cats?|animals?|horses?|cows?|moose"
    r"|trams?|trains?|level crossing|ambulance|police|fire (engine|truck)|sirens?|roadworks|construction"
    r"|cones?|potholes?|debris"
    r"|tunnel|bridge|hill\w*|uphill|downhill|trailer|u-turn|revers\w+|car park|parking lot|doors?|horn|honk\w*"
    r"|blowout|wheelchair|pram|stroller|child(ren)?|kids?|school|wrong.way|driveway"
)
_SPEED_UNITS = {
    r"km/?h|kph|kilomet\w+ (?:an|per) hour": 1 / 3.6,
    r"mph|miles (?:an|per) hour": 0.44704,
    r"m/s(?![²2^])": 1.0,
}
_LENGTH_UNITS = {r"m(?!/)|met(?:er|re)s?": 1.0, r"ft|feet|foot": 0.3048, r"yards?": 0.9144, r"car.lengths?": 4.7}
_US = r"\b(we|we're|i|i'm|ego|av|stack|our (car|vehicle))\b"
_THEM = rf"\b(a|an|another|someone|somebody|he|she|it|that|who|driver|{'|'.join(_KINDS.values())})\b"


def _first(text: str, patterns: dict[str, str]) -> list[str]:
    """The names whose patterns occur in the text, in order of appearance."""
    found = {name: re.search(rf"(?<!no )(?<!not )\b({words})\b", text) for name, words in patterns.items()}
    return [name for _, name in sorted((match.start(), name) for name, match in found.items() if match)]


def _amounts(text: str, units: dict[str, float]) -> list[tuple[int, float]]:
    """Where each amount is in the text, and its size in SI units."""
    return sorted(
        (match.start(), round(float(match[1].replace(",", ".")) * factor, 2))
        for unit, factor in units.items()
        for match in re.finditer(rf"(\d{{1,4}}(?:[.,]\d{{1,2}})?)[ -]?(?:{unit})\b", text)
    )


def _last(pattern: str, text: str) -> int:
    return max((match.end() for match in re.finditer(pattern, text)), default=-1)


def read_by_rules(text: str, entry: str) -> ScenarioRequest:
    words, labels = plain(text), read_keywords(text)
    traits = [next((name for name in names if name in labels), "") for names in LAYER_TRAITS.values()]
    weathers, speeds = _first(words, _WEATHERS), dict[str, float]()
    for at, speed in _amounts(words, _SPEED_UNITS):
        speeds.setdefault("ego_speed" if _last(_US, words[:at]) >= _last(_THEM, words[:at]) else "speed", speed)
    unsupported = dict.fromkeys(match[0] for match in re.finditer(rf"\b({_UNSUPPORTED})\b", words))
    found = {
        "kind": next(iter(_first(words, _KINDS)), None),
        "style": "+".join(filter(None, traits)) or None,
        "weather": next(iter(weathers), None),
        "road": next(iter(_first(words, _ROADS)), None),
        "distance": next((metres for _, metres in _amounts(words, _LENGTH_UNITS)), None),
        "vehicles": BUSY if re.search(_BUSY, words) else None,
        "left_out": (*(f"{name} as well as {weathers[0]}" for name in weathers[1:]), *map(repr, unsupported)),
    }
    return ScenarioRequest.model_validate({"entry": entry, **found, **speeds})


class Reading(NamedTuple):
    request: ScenarioRequest
    doubtful: bool = False  # the sentence is like none of the examples


@cache
def examples() -> tuple[Labelled, ...]:
    """Model-labelled sentences for each entry of the catalogue, and the entry's own description."""
    own = (Labelled(text, (name,)) for name, text in descriptions().items())
    return (*parse_labelled(Path(__file__).with_name("examples.txt").read_text("utf-8")), *own)


def _terms(text: str) -> set[str]:
    stems = [word[:STEM] for word in re.findall(r"[^\W\d]+", plain(text))]
    return {*stems, *map(" ".join, pairwise(stems))}


def _tf_idf(texts: list[str]) -> Floats:
    """TF-IDF vectors of unit length. Words that no example has only lengthen a vector."""
    counts = Counter(term for example in examples() for term in _terms(example.text))
    columns, vectors = {term: at for at, term in enumerate(sorted(counts))}, np.zeros((len(texts), len(counts) + 1))
    for vector, text in zip(vectors, texts, strict=True):
        for term in sorted(_terms(text)):
            weight = math.log(len(examples()) / (counts[term] or 1)) * (0.5 if " " in term else 1.0)
            vector[columns.get(term, -1)] = math.hypot(vector[columns.get(term, -1)], weight)
    return (vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9))[:, :-1]


@cache
def _encoder() -> Any:
    try:
        from transformers import AutoModel, AutoTokenizer, logging
    except ModuleNotFoundError:
        raise missing_extra("--llm 'hf'", "lab") from None
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        return AutoTokenizer.from_pretrained(ENCODER), AutoModel.from_pretrained(ENCODER).eval().requires_grad_(False)
    except Exception as error:  # the hub, safetensors and tokenizers each have errors of their own
        raise ModelError(f"--llm 'hf' cannot load {ENCODER}: {one_line(str(error)):.200}") from error


def _embedded(texts: list[str]) -> Floats:
    tokenizer, model = _encoder()
    tokens = tokenizer(texts, padding=True, truncation=True, max_length=128, return_tensors="pt")
    sums = (model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(dim=1).numpy()
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


@cache
def _embedded_examples() -> Floats:
    """The examples' embeddings. They take seconds to compute, so they are cached on disk."""
    texts = [example.text for example in examples()]
    path = cache_folder() / "sentences" / f"{hashlib.sha256(json.dumps([ENCODER, texts]).encode()).hexdigest()}.npy"
    with suppress(OSError, ValueError, EOFError):
        return np.load(path)
    vectors = np.concatenate([_embedded(texts[first : first + 32]) for first in range(0, len(texts), 32)])
    with suppress(OSError), replacing(path) as scratch:
        np.save(scratch, vectors)
    return vectors


def _similarity(text: str, encoded: bool) -> tuple[Floats, Floats]:
    """The similarity of the examples to each other, and to the text."""
    vectors = _tf_idf([*(example.text for example in examples()), text])
    similarity = vectors[:-1] @ vectors.T
    if encoded:
        vectors = np.concatenate([_embedded_examples(), _embedded([text])])
        similarity = (WORDS_WEIGHT * similarity + vectors[:-1] @ vectors.T) / (1.0 + WORDS_WEIGHT)
    return similarity[:, :-1], similarity[:, -1]


def _nearest(text: str, encoded: bool) -> Reading:
    """Picks the entry by kernel ridge regression on the examples."""
    names, (among, to_text) = list(descriptions()), _similarity(text, encoded)
    labels = np.array([[name in example.labels for name in names] for example in examples()], float)
    scores = to_text @ np.linalg.solve(among + RIDGE * np.eye(len(among)), labels)
    return Reading(read_by_rules(text, names[int(scores.argmax())]), bool(to_text.max() < DOUBTFUL[encoded]))


def _answer_schema() -> dict[str, Any]:
    def either(*words: str) -> dict[str, Any]:
        return {"enum": ["unsaid", *words]}

    properties = {
        "entry": {"enum": list(descriptions())},
        "kind": either(*get_args(Kind)),
        "style": either(*STYLES),
        "weather": either(*get_args(Weather)),
        "left_out": {"type": "array", "items": {"type": "string", "maxLength": 60}, "maxItems": 3},
    }
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _chat_request(text: str) -> Request:
    guide = (
        "Match a description of a traffic situation to the entry of this catalogue that is most like it. "
        "'The stack', 'we' and 'the ego' are the self-driving car.\n"
        + "\n".join(f"{name}: {words}" for name, words in descriptions().items())
        + "\nGive the other party's kind of vehicle, its driver's style and the weather only if the description does, "
        "and else 'unsaid'. In left_out, quote any words that neither the entry nor these can express."
    )
    messages = [Message("system", guide)]
    for at in np.argsort(_similarity(text, False)[1], kind="stable")[-SHOWN:]:
        words, (entry,) = examples()[at]
        request = read_by_rules(words, entry)
        answer: dict[str, Any] = {name: getattr(request, name) or "unsaid" for name in _answer_schema()["required"]}
        answer["left_out"] = []
        messages += [Message("user", words), Message("assistant", json.dumps(answer))]
    return Request([*messages, Message("user", text)], _answer_schema(), max_tokens=160, purpose="scenario")


def read_request(text: str, llm: str) -> Reading:
    """The request that a sentence makes. Speeds and distances are always read by rule: models get units wrong."""
    provider, name = parse_spec(llm)
    if not name:
        return _nearest(text, encoded=provider != LIBRARY)
    model = open_model(llm)
    assert model is not None
    answer = model.ask([_chat_request(text)])[0].value
    request = read_by_rules(text, answer["entry"])
    said = {key: answer[key] for key in ("kind", "style", "weather") if answer[key] not in ("unsaid", "normal")}
    quoted = (repr(one_line(words)) for words in answer["left_out"] if words.strip() and plain(words) in plain(text))
    return Reading(request.model_copy(update=said | {"left_out": tuple(dict.fromkeys([*request.left_out, *quoted]))}))
