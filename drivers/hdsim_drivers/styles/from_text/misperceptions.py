"""The catalogue of misperceptions: the labels of keywords and the encoder, and a chat model's examples."""

from typing import Literal, NamedTuple

from hdsim_drivers.perception.program import Direction, Edit, Layer
from hdsim_drivers.styles.library import LAYER_TRAITS, library_program
from hdsim_drivers.styles.style import LayerName, MeasureName

Effects = dict[MeasureName, Literal["up", "down"]]

TRAITS = tuple(trait for traits in LAYER_TRAITS.values() for trait in traits)
APPROACHING: tuple[Direction, ...] = ("oncoming", "crossing", "behind")


class CatalogueEntry(NamedTuple):
    layer: LayerName
    prose: str  # follows "This driver"
    misperception: str  # "{who}" in either stands for the road users that the description names
    edits: Layer
    effects: Effects
    part_of: str | None = None  # a trait that already has some of it


def _trait(name: str, layer: LayerName, prose: str, misperception: str, effects: Effects) -> CatalogueEntry:
    return CatalogueEntry(layer, prose, misperception, getattr(library_program(name), layer), effects)


def _edit(kind: str, amount: float, *where: Direction) -> Edit:
    return Edit.model_validate({"kind": kind, "amount": amount, "spread": round(0.2 * abs(amount), 3), "where": where})


def _wobble(kind: str, size: float, seconds: float, amount: float = 0.0) -> Edit:
    return Edit.model_validate({"kind": kind, "amount": amount, "wobble": size, "wobble_seconds": seconds})


CATALOGUE = {
    "aggressive": _trait(
        "aggressive", "personality", "is impatient and takes risks",
        "gaps look longer and speeds lower than they are, and amber looks as good as green",
        {"time_gap": "down", "speed": "up"},
    ),
    "cautious": _trait(
        "cautious", "personality", "is wary and avoids risk",
        "gaps look shorter and speeds higher than they are",
        {"time_gap": "up", "speed": "down"},
    ),
    "drunk": _trait(
        "drunk", "physiology", "is intoxicated",
        "the lane swims, things sink in slowly, and much at the edge of the view goes unseen",
        {"lane_spread": "up"},
    ),
    "fatigued": _trait(
        "fatigued", "physiology", "is growing ever more tired",
        "things sink in ever more slowly, and the eyes close for a moment",
        {"reaction": "up"},
    ),
    "distracted": _trait(
        "distracted", "attention", "keeps losing attention",
        "during a lapse the traffic seems to carry on as it last did",
        {"slowest_reaction": "up"},
    ),
    "blind_spot": CatalogueEntry(
        "personality", "does not check beside or behind", "{who} beside and behind go unseen",
        (_edit("miss_object", 0.7, "beside", "behind"),), {"lane_change_margin": "down"},
    ),
    "overlooks": CatalogueEntry(
        "personality", "overlooks {who}", "{who} go unseen until the last second",
        (_edit("miss_object", 0.6),), {"warning_time": "down"},
    ),
    "tunnel_vision": CatalogueEntry(
        "personality", "sees little to either side", "{who} that come from the side go unseen",
        (_edit("miss_object", 0.55, "crossing", "beside"),), {"crossing_margin": "down"},
    ),
    "underrates_speed": CatalogueEntry(
        "personality", "underrates how fast {who} come", "approaching {who} look slower than they are",
        (_edit("others_speed", -0.35, *APPROACHING),), {"crossing_margin": "down"}, "aggressive",
    ),
    "small_gaps": CatalogueEntry(
        "personality", "takes small gaps in front of {who}", "approaching {who} look farther off than they are",
        (_edit("distance", 0.6, *APPROACHING),), {"crossing_margin": "down"}, "aggressive",
    ),
    "hesitates": CatalogueEntry(
        "personality", "waits for long gaps between {who}", "approaching {who} look faster and nearer than they are",
        (_edit("others_speed", 0.2, *APPROACHING), _edit("distance", -0.1, *APPROACHING)),
        {"crossing_margin": "up"}, "cautious",
    ),
    "follows_close": CatalogueEntry(
        "personality", "follows {who} closely", "{who} ahead look farther off than they are",
        (_edit("distance", 0.8, "ahead"),), {"time_gap": "down"}, "aggressive",
    ),
    "hangs_back": CatalogueEntry(
        "personality", "stays far behind {who}", "{who} ahead look nearer than they are",
        (_edit("distance", -0.28, "ahead"),), {"time_gap": "up"}, "cautious",
    ),
    "poor_depth": CatalogueEntry(
        "personality", "judges distance badly", "gaps look now longer and now shorter than they are",
        (_wobble("distance", 0.3, 10.0),), {"gap_spread": "up"},
    ),
    "fast": CatalogueEntry(
        "personality", "drives too fast", "the road seems to go by more slowly than it does",
        (_edit("own_speed", -0.17),), {"speed": "up"}, "aggressive",
    ),
    "slow": CatalogueEntry(
        "personality", "drives slowly", "the road seems to go by faster than it does",
        (_edit("own_speed", 0.25),), {"speed": "down"}, "cautious",
    ),
    "uneven_pace": CatalogueEntry(
        "personality", "cannot hold a speed", "the pace seems now higher and now lower than it is",
        (_wobble("own_speed", 0.12, 8.0),), {"speed_spread": "up"},
    ),
    "wide_berth": CatalogueEntry(
        "personality", "keeps well clear of {who}", "{who} look bigger than they are",
        (_edit("size", 0.2), _edit("lateral", -0.15)), {"side_clearance": "up"},
    ),
    "close_pass": CatalogueEntry(
        "personality", "passes {who} closely", "{who} look smaller, and farther to the side, than they are",
        (_edit("size", -0.12), _edit("lateral", 0.2)), {"side_clearance": "down"},
    ),
    "keeps_left": CatalogueEntry(
        "personality", "keeps to the left of the lane", "the lane seems to lie farther left than it does",
        (_edit("lane_offset", 0.5),), {"lane_position": "up"},
    ),
    "keeps_right": CatalogueEntry(
        "personality", "keeps to the right of the lane", "the lane seems to lie farther right than it does",
        (_edit("lane_offset", -0.5),), {"lane_position": "down"},
    ),
    "wanders": CatalogueEntry(
        "physiology", "wanders about the lane", "the lane seems to drift and bend",
        (_wobble("lane_offset", 0.55, 5.0), _wobble("lane_bend", 0.5, 4.0)), {"lane_spread": "up"}, "drunk",
    ),
    "late_lights": CatalogueEntry(
        "personality", "goes through lights that have changed", "a light seems green for a while after it has changed",
        (_edit("light_colour", 2.0),), {"amber_passes": "up"}, "aggressive",
    ),
    "early_lights": CatalogueEntry(
        "personality", "stops for every amber light", "amber looks red",
        (_edit("light_colour", -2.0),), {"amber_passes": "down"},
    ),
    "misses_signs": CatalogueEntry(
        "personality", "misses lights and signs", "many lights and signs go unseen",
        (_edit("miss_sign", 0.4),), {"red_lights_run": "up"}, "drunk",
    ),
    "slow_reactions": CatalogueEntry(
        "physiology", "is slow to react", "what happens sinks in late",
        (_edit("delay", 0.7),), {"reaction": "up"}, "fatigued",
    ),
    "dazzled": CatalogueEntry(
        "physiology", "is dazzled", "lights, signs and whatever lies towards the glare wash out, and are made out late",
        (_edit("miss_sign", 0.45), _edit("miss_object", 0.3, "oncoming", "crossing"), _edit("delay", 0.5)),
        {"red_lights_run": "up", "reaction": "up"},
    ),
    "poor_sight": CatalogueEntry(
        "physiology", "sees poorly", "everything is made out late, and signs and small road users are easily missed",
        (
            _edit("delay", 0.5),
            _edit("miss_sign", 0.25),
            Edit(kind="miss_object", amount=0.35, spread=0.07, who=("motorcycle", "cyclist", "pedestrian")),
        ),
        {"reaction": "up"},
    ),
    "blackouts": CatalogueEntry(
        "physiology", "sees nothing for a moment now and then", "the view cuts out for a second or two",
        (_wobble("glance", 0.45, 2.0, amount=0.2),), {"slowest_reaction": "up"}, "fatigued",
    ),
}  # fmt: skip

# A driver has at most one of each pair.
OPPOSITES = (
    ("aggressive", "cautious"),
    ("drunk", "fatigued"),
    ("fast", "slow"),
    ("follows_close", "hangs_back"),
    ("small_gaps", "hesitates"),
    ("underrates_speed", "hesitates"),
    ("wide_berth", "close_pass"),
    ("keeps_left", "keeps_right"),
    ("late_lights", "early_lights"),
)

_EYES_OFF = (Edit(kind="glance", amount=1.0),)


class Distraction(NamedTuple):
    seconds: float  # the median length of a lapse
    lapses: dict[str, Layer]


DISTRACTIONS = {
    "looks_down": Distraction(
        1.9,
        {
            "The eyes go down to something in the hand.": _EYES_OFF,
            "The eyes go down, and the busy hand tugs the wheel.": (*_EYES_OFF, _wobble("lane_offset", 0.25, 3.0)),
        },
    ),
    "looks_away": Distraction(
        2.3,
        {
            "The head turns away from the road.": _EYES_OFF,
            "The head turns away, and the wheel follows it.": (*_EYES_OFF, _wobble("lane_offset", 0.35, 4.0)),
        },
    ),
    "mind_wanders": Distraction(
        4.0,
        {
            "The eyes stay on the road, but what they see sinks in late.": (_edit("delay", 1.2),),
            "The gaze fixes ahead, and signs and traffic to the side go unseen.": (
                _edit("delay", 0.8),
                _edit("miss_sign", 0.6),
                _edit("miss_object", 0.6, "crossing", "beside", "behind"),
            ),
        },
    ),
}

LABELS = (*CATALOGUE, *DISTRACTIONS)
