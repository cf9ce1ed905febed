"""Perception programs: typed, bounded lists of edits. They are data, and are never executed as code."""

from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

EditKind = Literal[
    "others_speed",
    "own_speed",
    "distance",
    "size",
    "lateral",
    "miss_object",
    "lane_bend",
    "lane_offset",
    "light_colour",
    "miss_sign",
    "delay",
    "glance",
]
EDIT_KINDS: tuple[EditKind, ...] = get_args(EditKind)
(
    OTHERS_SPEED,
    OWN_SPEED,
    DISTANCE,
    SIZE,
    LATERAL,
    MISS_OBJECT,
    LANE_BEND,
    LANE_OFFSET,
    LIGHT_COLOUR,
    MISS_SIGN,
    DELAY,
    GLANCE,
) = range(len(EDIT_KINDS))

# Each edit, and the sum of a driver's edits of one kind, stays within these.
BOUNDS: dict[EditKind, tuple[float, float]] = {
    "others_speed": (-0.6, 0.6),  # share by which others seem faster
    "own_speed": (-0.35, 0.5),  # share by which the whole scene seems to go by faster
    "distance": (-0.5, 1.5),  # share by which gaps seem longer
    "size": (-0.4, 0.5),  # share by which others seem bigger
    "lateral": (-1.0, 1.0),  # m by which others seem farther to the side
    "miss_object": (0.0, 1.0),  # share of objects that go unnoticed until they loom
    "lane_bend": (-2.0, 2.0),  # m by which the lane seems to curve left, two seconds ahead
    "lane_offset": (-2.0, 2.0),  # m by which the lane seems to lie to the left
    "light_colour": (-4.0, 6.0),  # s for which a light still seems green; below zero, amber seems red
    "miss_sign": (0.0, 1.0),  # share of lights and signs that go unnoticed
    "delay": (0.0, 1.8),  # s from seeing to understanding
    "glance": (0.0, 1.0),  # above one half, the eyes are off the road
}

Direction = Literal["ahead", "oncoming", "crossing", "beside", "behind"]
DIRECTIONS: tuple[Direction, ...] = get_args(Direction)
AHEAD, ONCOMING, CROSSING, BESIDE, BEHIND = range(len(DIRECTIONS))

RoadUser = Literal["car", "van", "truck", "bus", "motorcycle", "cyclist", "pedestrian", "obstacle"]

LAYERS = ("baseline", "personality", "physiology", "attention")
EDITS_PER_LAYER = 8


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Edit(Strict):
    """One misperception: (amount + this driver's share of spread + wobble) times the strength of its layer."""

    kind: EditKind
    amount: float = 0.0
    spread: float = Field(default=0.0, ge=0.0)  # standard deviation between drivers
    wobble: float = Field(default=0.0, ge=0.0)  # standard deviation over time
    wobble_seconds: float = Field(default=5.0, ge=1.0, le=600.0)  # between independent values
    where: tuple[Direction, ...] = ()  # empty: everywhere
    who: tuple[RoadUser, ...] = ()  # empty: everybody

    @model_validator(mode="after")
    def _check(self) -> "Edit":
        low, high = BOUNDS[self.kind]
        if not low <= self.amount <= high:
            raise ValueError(f"a '{self.kind}' edit of {self.amount} is outside {low} to {high}")
        if max(self.spread, self.wobble) > (high - low) / 2:
            raise ValueError(f"the spread and wobble of a '{self.kind}' edit are at most {(high - low) / 2}")
        if (self.where or self.who) and (self.kind == "own_speed" or EDIT_KINDS.index(self.kind) > MISS_OBJECT):
            raise ValueError(f"a '{self.kind}' edit is not about other road users, so it takes no 'where' or 'who'")
        return self


Layer = tuple[Edit, ...]


class Program(Strict):
    baseline: Layer = Field(default=(), max_length=EDITS_PER_LAYER)  # what every driver has
    personality: Layer = Field(default=(), max_length=EDITS_PER_LAYER)  # fixed
    physiology: Layer = Field(default=(), max_length=EDITS_PER_LAYER)
    physiology_clock: Literal["build_up", "episodic"] = "build_up"
    attention: Layer = Field(default=(), max_length=EDITS_PER_LAYER)  # only during a lapse
    lapse_rate: float = Field(default=0.0, ge=0.0, le=2.0)  # 1/s while attentive
    lapse_seconds: float = Field(default=1.5, ge=0.3, le=6.0)  # median length
    self_paced: bool = False  # a lapse begins only while nothing that the driver perceives calls for attention
