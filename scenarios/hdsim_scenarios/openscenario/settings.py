"""An OpenSCENARIO file's settings (the ego's vehicle, the weather and the lights), which flags override."""

from collections.abc import Mapping
from typing import Any

from hdsim.errors import InputError
from hdsim.geometry import clamp
from hdsim.roads.load import load_map
from hdsim_scenarios.base import under_flags
from hdsim_scenarios.openscenario.document import Document
from hdsim_scenarios.openscenario.entities import HARDEST, Entity
from hdsim_scenarios.openscenario.roles import ego_of, named_styles
from hdsim_scenarios.openscenario.storyboard import read_storyboard
from hdsim_sim.flags import settings_from_flags
from hdsim_sim.settings import EGO_LENGTHS, EGO_WHEELBASES, EGO_WIDTHS, SCRIPT, EpisodeSettings
from hdsim_sim.traffic.vehicle_spawner import vehicle_capacity

USUAL_VEHICLES = 30  # with --traffic alone
LEAST = 0.1  # m/s and m/s², of the ego's limits


def _vehicle_flags(ego: Entity, has_stack: bool) -> dict[str, float]:
    body = ego.body
    length, width = clamp(body.length, *EGO_LENGTHS), clamp(body.width, *EGO_WIDTHS)
    if has_stack and (ego.type != "Vehicle" or (length, width) != (body.length, body.width)):
        sizes = "{:g} to {:g} by {:g} to {:g} m".format(*EGO_LENGTHS, *EGO_WIDTHS)
        raise ego.node.error(f"{ego.name!r:.60} cannot be the stack's, which has to be a vehicle of {sizes}")
    pedals = {"ego_max_accel": body.max_accel, "ego_max_brake": body.max_brake}
    return {
        "ego_length": length,
        "ego_width": width,
        "ego_wheelbase": min(clamp(body.wheelbase, *EGO_WHEELBASES), length),
        "ego_max_speed": max(body.max_speed, LEAST),
        **{flag: max(most, LEAST) for flag, most in pedals.items() if most < HARDEST},  # else the file sets no limit
    }


def settings_of(document: Document, flags: Mapping[str, Any]) -> EpisodeSettings:
    """The flags include the map."""
    signals = str(flags.get("signals", "map")).lower()
    storyboard = read_storyboard(document, flags["map"], signals)
    stage, given = storyboard.stage, settings_from_flags({name: flags.get(name) for name in ("ego", "driver")})
    ego = ego_of(stage, given.ego_entity)
    if ego in named_styles(stage, given.driver):
        if flags.get("stack", "basic") not in ("basic", SCRIPT):
            raise InputError(f"--driver gives the ego, {ego.name!r:.60}, to a driver, so --stack has nobody to drive.")
        flags = {**flags, "stack": SCRIPT}
    own: dict[str, Any] = {"signals": signals, "vehicles": 0, **_vehicle_flags(ego, flags.get("stack") != SCRIPT)}
    if "ego_length" in flags:
        del own["ego_wheelbase"]
    if "traffic" in flags or "fleet" in flags:
        room = vehicle_capacity(load_map(flags["map"], signals), len(stage.entities))
        own["vehicles"] = min(USUAL_VEHICLES, room // 2)
    storyboard.start()
    for _, environment in stage.environments[-1:] if "weather" not in flags else ():
        if environment.is_more_slippery_than(environment.weather):
            why = f" with a friction of {environment.friction:g}, unless --weather picks a preset"
            raise environment.node.unsupported(why)
        own["weather"] = environment.weather
    return under_flags(own, flags)
