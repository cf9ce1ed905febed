"""The flags of `hdsim carla serve` that are not settings of an episode."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, ValidationError

from hdsim.errors import InputError
from hdsim_sim.flags import settings_from_flags, spelled
from hdsim_sim.settings import EpisodeSettings, Settings


class ServerOptions(Settings):
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=2000, ge=0, le=65535)
    engine_scale: float = Field(default=1.0, gt=0.0, le=10.0)
    brake_scale: float = Field(default=1.0, gt=0.0, le=10.0)
    drag_scale: float = Field(default=1.0, ge=0.0, le=10.0)  # of the air, the tyres and engine braking
    control_delay: int = Field(default=0, ge=0, le=100)  # ticks


def read_flags(flags: Mapping[str, Any]) -> tuple[ServerOptions, EpisodeSettings]:
    given = {flag: value for flag, value in flags.items() if value is not None}
    try:
        options = ServerOptions(**{flag: given.pop(flag) for flag in ServerOptions.model_fields if flag in given})
    except ValidationError as error:
        problem = error.errors()[0]
        cause = problem["msg"].removeprefix("Input ").lower()
        raise InputError(f"{spelled(str(problem['loc'][0]))} '{problem['input']}': {cause}.") from None
    return options, settings_from_flags({"vehicles": 0, **given, "record": False})
