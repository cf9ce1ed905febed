"""Composes a style from the catalogue's misperceptions, once keywords or the encoder have labelled its description."""

from collections.abc import Iterable, Mapping, Sequence

from hdsim_drivers.llm.interface import Message, Request
from hdsim_drivers.llm.model import LanguageModel
from hdsim_drivers.llm.specs import LIBRARY
from hdsim_drivers.perception.program import EDITS_PER_LAYER, Direction, Edit, Layer, Program, RoadUser, Strict
from hdsim_drivers.styles.from_text.author import DriverDescription, ValidationFaults
from hdsim_drivers.styles.from_text.keywords import directions, intensity, read_keywords, road_users
from hdsim_drivers.styles.from_text.misperceptions import CATALOGUE, DISTRACTIONS, OPPOSITES, TRAITS, CatalogueEntry
from hdsim_drivers.styles.library import BASELINE, library_program, scaled
from hdsim_drivers.styles.style import LAYER_NAMES, Claim, LayerName, MeasureName, Style, Variant

Reading = Mapping[str, str]  # the labels that hold, surest first, each with the clause that says so

SHARED = 0.5  # factor on an entry's size when the driver's trait already includes some of it
INDISCRIMINATE = 0.6  # factor on the size of an entry that overlooks everybody everywhere
_PLURALS: dict[RoadUser, str] = {"bus": "buses", "obstacle": "parked vehicles"}
_MARGINS: dict[Direction, MeasureName] = {
    "ahead": "warning_time",
    "oncoming": "turning_margin",
    "crossing": "crossing_margin",
    "beside": "lane_change_margin",
    "behind": "lane_change_margin",
}
# How each revision follows from the last: its text, and the factor on every edit.
_PROGRESSIONS = {
    "build_up": (("It has grown worse.", 1.1), ("It has grown worse again.", 1.1)),
    "episodic": (("It has reached its peak.", 1.1), ("It has eased a little.", 0.85)),
}

STRONGER, WEAKER = 1.6, 0.6  # factors by which a repair resizes a layer
MAX_LAPSE_RATE = 0.5  # 1/s


def resized(edits: Iterable[Edit], factor: float) -> Layer:
    """The edits scaled by `factor`, within their bounds, and rounded to three decimals."""
    sized = (scaled(edit, factor) for edit in edits)
    return tuple(
        edit.model_copy(update={name: round(getattr(edit, name), 3) for name in ("amount", "spread", "wobble")})
        for edit in sized
    )


def _consistent(reading: Reading) -> dict[str, str]:
    """The labels with traits first, and of two opposites only the surer."""
    kept: dict[str, str] = {}
    for label, clause in reading.items():
        if not any({label, other} == set(pair) for other in kept for pair in OPPOSITES):
            kept[label] = clause
        if label in DISTRACTIONS:
            kept.setdefault("distracted", clause)
    return dict(sorted(kept.items(), key=lambda item: item[0] not in TRAITS))


def thinned(reading: Reading, layers: set[LayerName]) -> Reading:
    """The labels, keeping in each of `layers` only the trait, or else the surest entry."""
    found = _consistent(reading)
    competing = [label for label in found if label in CATALOGUE and CATALOGUE[label].layer in layers]
    firsts = {CATALOGUE[label].layer: label for label in reversed(competing)}.values()
    return {label: clause for label, clause in found.items() if label in firsts or label not in competing}


def _narrowed(entry: CatalogueEntry, clause: str, text: str) -> tuple[CatalogueEntry, RoadUser]:
    """The entry limited to the road users and directions that the text names, and the road user to test it with."""
    if "{who}" not in entry.misperception:
        return entry, "car"
    who, usual = road_users(clause) or road_users(text), entry.edits[0].where
    where = tuple(way for way in directions(clause) if way in (usual or _MARGINS))
    effects = entry.effects
    if "side_clearance" in effects or "time_gap" in effects:
        where = ()
    elif where:
        effects = {_MARGINS[where[0]]: next(iter(effects.values()))}
    if who == ("pedestrian",) and "warning_time" not in effects:
        who = ()  # nobody follows people on foot, or waits for a gap between them
    if who and "side_clearance" in effects and who[0] != "cyclist":
        who = (*dict.fromkeys((*who, "obstacle")),)  # a parked one is an obstacle
    edits = tuple(edit.model_copy(update={"who": who, "where": where or usual}) for edit in entry.edits)
    if edits[0].kind == "miss_object" and not (who or where or usual):
        edits = resized(edits, INDISCRIMINATE)
    named = " and ".join(_PLURALS.get(kind, f"{kind}s") for kind in who) or "other vehicles"
    prose, misperception = (words.format(who=named) for words in (entry.prose, entry.misperception))
    return entry._replace(prose=prose, misperception=misperception, edits=edits, effects=effects), (*who, "car")[0]


def _merged(layer: Layer, added: Layer) -> Layer:
    """The edits of both layers. Of two edits of the same thing, the larger stays."""
    edits: dict[object, Edit] = {}
    for edit in (*layer, *added):
        key = edit.kind, edit.where, edit.who
        edits[key] = max(edits.get(key, edit), edit, key=lambda one: abs(one.amount) + one.wobble)
    return tuple(edits.values())


def _listed(phrases: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))


def compose(text: str, reading: Reading, author: str) -> Style:
    found = _consistent(reading)
    layers: dict[LayerName, Layer] = dict.fromkeys(LAYER_NAMES, ())
    stated: dict[LayerName, list[str]] = {}
    claims: dict[tuple[LayerName, MeasureName], Claim] = {}  # a particular claim replaces a trait's
    phrases = []
    for label, clause in found.items():
        if label in DISTRACTIONS:
            continue
        entry, who = _narrowed(CATALOGUE[label], clause, text)
        strength = intensity(clause)
        size = 1.0 if entry.layer == "attention" else strength * (SHARED if entry.part_of in found else 1.0)
        edits = _merged(layers[entry.layer], resized(entry.edits, size))
        if len(edits) > EDITS_PER_LAYER:
            continue
        layers[entry.layer] = edits
        phrases.append(entry.prose + ("" if strength == 1.0 else " (mildly)" if strength < 1.0 else " (markedly)"))
        stated.setdefault(entry.layer, []).append(entry.misperception)
        for measure, change in entry.effects.items():
            claims[entry.layer, measure] = Claim(layer=entry.layer, measure=measure, change=change, who=who)
    clocks: dict[str, object] = {}
    if layers["physiology"] and not found.keys() & {"fatigued"}:
        clocks["physiology_clock"] = "episodic"
    distractions = [DISTRACTIONS[label] for label in found if label in DISTRACTIONS]
    if "distracted" in found:
        usual = library_program("distracted")
        clocks["lapse_rate"] = round(usual.lapse_rate * intensity(found["distracted"]), 3)
        clocks["lapse_seconds"] = min((it.seconds for it in distractions), default=usual.lapse_seconds)
        if distractions:
            lapse, layers["attention"] = next(iter(distractions[0].lapses.items()))
            stated["attention"] = [f"during a lapse, {lapse[0].lower()}{lapse[1:-1]}"]
    return Style.model_validate(
        {
            "text": text,
            **{CATALOGUE[label].layer: label for label in found if label in TRAITS},
            "author": author,
            "description": f"This driver {_listed(phrases or ['sees the road as most people do'])}.",
            "misperceptions": {layer: f"{'; '.join(parts).capitalize()}." for layer, parts in stated.items()},
            "claims": tuple(claims.values()),
            "program": Program.model_validate({"baseline": BASELINE, **layers, **clocks}),
            "lapses": [Variant(text=words, edits=edits) for it in distractions for words, edits in it.lapses.items()],
        }
    )


def with_revisions(style: Style) -> Style:
    revisions, edits = [], style.program.physiology
    for words, factor in _PROGRESSIONS[style.program.physiology_clock] if edits else ():
        edits = resized(edits, factor)
        revisions.append(Variant(text=words, edits=edits))
    return style.model_copy(update={"revisions": tuple(revisions)})


class FoundLabels(Strict):
    labels: dict[str, str]


class CatalogueAuthor:
    """Writes styles from the catalogue. It obeys no instructions, so untrusted text is at worst labelled wrongly."""

    def __init__(self, model: LanguageModel | None = None) -> None:
        self.model, self.name = model, model.spec if model else LIBRARY

    def _read(self, texts: Sequence[str]) -> list[Reading]:
        if self.model is None:
            return [read_keywords(text) for text in texts]
        requests = [Request([Message("user", text)], FoundLabels, purpose="reading") for text in texts]
        return [reply.value.labels for reply in self.model.ask(requests)]

    def write(self, drivers: Sequence[DriverDescription]) -> list[Style]:
        readings = iter(self._read([driver.text for driver in drivers if not driver.traits]))
        return [compose(it.text, dict.fromkeys(it.traits, "") or next(readings), self.name) for it in drivers]

    def repair(self, driver: DriverDescription, style: Style, faults: ValidationFaults) -> Style:
        """Drop entries that may cancel the first of their layer. If that changes nothing, resize the layers."""
        if not (faults.cannot_drive or driver.traits):
            reading = self._read([driver.text])[0]
            fewer = thinned(reading, {claim.layer for claim in faults.unmet})
            if (simpler := compose(driver.text, fewer, self.name)).program != style.program:
                return simpler
        factor = WEAKER if faults.cannot_drive else STRONGER
        layers = set(style.misperceptions) if faults.cannot_drive else {claim.layer for claim in faults.unmet}
        fields = dict(style.program)
        fields |= {layer: resized(fields[layer], factor) for layer in layers if layer != "attention"}
        if "attention" in layers:
            fields["lapse_rate"] = min(round(factor * style.program.lapse_rate, 3), MAX_LAPSE_RATE)
        return style.model_copy(update={"program": Program.model_validate(fields)})

    def elaborate(self, drivers: Sequence[DriverDescription], styles: Sequence[Style]) -> list[Style]:
        return [with_revisions(style) for style in styles]
