"""The coverage of a search: what each encounter was, how often each kind was tried, and what could not be."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, cast

from hdsim.engine.weather import WEATHER
from hdsim_evaluation.campaign_file import Covered, EncounterTraits, Row, broke_off, collisions
from hdsim_evaluation.search.space import DRIVER_MEETINGS, JUNCTIONS, SearchSpace, junction_at, light_of, meeting_of
from hdsim_scenarios.encounters import Encounter
from hdsim_scenarios.hazards.meetings import MEETINGS, STANDING
from hdsim_scenarios.hazards.stage import ON_FOOT, sight_speed
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Enter

SPEED_EDGES = (30.0, 60.0, 90.0)  # km/h
SPEEDS = ("up to 30 km/h", "30 to 60 km/h", "60 to 90 km/h", "over 90 km/h")
LIGHTS = ("green", "amber", "red")
FLAGGED, NO_PLACE = "The flags rule it out", "The routes have no place for it"

Offer = dict[str, dict[str, str | None]]  # by aspect and name: why it cannot be tried, or None if it can


@dataclass(frozen=True)
class PlannedEncounter:
    """What is known of an encounter before it is run."""

    subject: int  # the id of the road user whom it is about
    traits: Mapping[str, str | None]

    def as_run(self, findings: Mapping[str, Any]) -> EncounterTraits:
        own = [each for each in findings.get("approaches", ()) if each["actor"] == self.subject]
        is_hit = any(failure["other"] == self.subject for failure in findings["failures"])
        met, speed = is_hit or any(each.get("met") for each in own), own[0].get("speed") if own else None
        return cast(EncounterTraits, {**self.traits, "speed": speed, "met": met})


def planned(encounter: Encounter, spec: EpisodeSpec) -> PlannedEncounter:
    """A draw's first driver may have found no room. It is then about the next who did."""
    hazard, subject = encounter.hazard, encounter.subject
    entered = {done.actor: done.body.kind for done in spec.timeline or () if isinstance(done, Enter)}
    if hazard:
        meeting, user, style = meeting_of(encounter), hazard.user, None
    else:
        subject = next((actor for actor in range(1, len(encounter.drivers) + 1) if actor in entered), subject)
        driver = encounter.drivers[subject - 1]
        meeting, user, style = DRIVER_MEETINGS[driver.way.family.role], entered.get(subject, driver.kind), driver.style
    traits = {"meeting": meeting, "road_user": user, "style": style, "junction": junction_at(encounter.site)}
    return PlannedEncounter(subject, traits | {"light": light_of(encounter), "weather": spec.settings.weather})


def _traits_of(style: str | None) -> list[str]:
    """A style of the library counts for each of its traits."""
    return [] if style is None else [style] if "/" in style or "." in style.partition(":")[0] else style.split("+")


def _speed_band(speed: float) -> str:
    return SPEEDS[bisect_left(SPEED_EDGES, round(3.6 * speed))]


def _meetings(space: SearchSpace) -> Iterator[tuple[str, str | None]]:
    for name, meeting in MEETINGS.items():
        lacking = f"The routes lack {meeting.needs}" if space.has_users(name) else FLAGGED
        yield name, None if name in space.slots else lacking
    driven = {DRIVER_MEETINGS[way.family.role] for site in space.sites for way in site.ways}
    yield from ((name, None if name in driven else NO_PLACE) for name in dict.fromkeys(DRIVER_MEETINGS.values()))


def offer_of(space: SearchSpace) -> Offer:
    users = {user for name, slots in space.slots.items() for site, _ in slots for user in space.users_at(name, site)}
    junctions = {junction_at(site) for site in space.sites}
    weathers = space.weathers or [space.settings.weather]
    fastest = max(float(site.path.speeds[site.start : site.focus + 1].max()) for site in space.sites)
    top = SPEEDS.index(_speed_band(min(fastest, max(map(sight_speed, weathers)))))
    return {
        "meeting": dict(_meetings(space)),
        "road_user": {
            user: None if user in users else NO_PLACE if space.allowed([user]) else FLAGGED
            for user in (*STANDING, *ON_FOOT)
        },
        "style": dict.fromkeys(sorted({trait for style in space.styles.names for trait in _traits_of(style)})),
        "junction": {name: None if name in junctions else "The routes have none" for name in JUNCTIONS},
        "light": dict.fromkeys(LIGHTS, None if "lights" in junctions else "The routes have no lights"),
        "speed": {name: None if n <= top else "The routes are slower" for n, name in enumerate(SPEEDS)},
        "weather": {name: None if name in weathers else FLAGGED for name in WEATHER},
    }


def _names(traits: Mapping[str, Any], aspect: str) -> list[str]:
    value = traits[aspect]
    if value is None or aspect == "style":
        return _traits_of(value)
    return [_speed_band(value) if aspect == "speed" else value]


def coverage_of(offer: Offer, rows: Iterable[Row]) -> list[Covered]:
    """An episode that a fault broke off before any meeting has tried nothing."""
    counts = defaultdict[tuple[str, str], Counter[str]](Counter)
    for row in rows:
        if (traits := row.get("encounter")) and (traits["met"] or not broke_off(row)):
            failed = any(failure["to_fix"] for failure in collisions(row))
            for key in ((aspect, name) for aspect in offer for name in _names(traits, aspect)):
                counts[key].update(tried=1, met=int(traits["met"]), failed=int(failed))
    return [
        Covered(
            aspect=aspect,
            name=name,
            tried=(count := counts[aspect, name])["tried"],
            met=count["met"],
            failed=count["failed"],
            not_offered=None if count["tried"] else reason,
        )
        for aspect, names in offer.items()
        for name, reason in names.items()
    ]
