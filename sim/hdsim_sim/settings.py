"""`EpisodeSettings`: the options of an episode. The map's content, the route and the timeline decide the rest."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from hdsim.secrets import concealed

EMBEDDED = "embedded"
SCRIPT = "script"  # in place of a stack: the ego follows the trajectory that its scenario gives it
EGO_LENGTHS, EGO_WIDTHS, EGO_WHEELBASES = (2.0, 12.0), (0.8, 2.6), (1.0, 8.0)  # m, from and to
MONITOR_FILE = "monitor.npz"


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class EgoSettings(Settings):
    """The stack's vehicle."""

    length: float = Field(default=4.7, ge=EGO_LENGTHS[0], le=EGO_LENGTHS[1])  # m
    width: float = Field(default=1.9, ge=EGO_WIDTHS[0], le=EGO_WIDTHS[1])  # m
    # m; 0.6 of the length unless given
    wheelbase: float | None = Field(default=None, ge=EGO_WHEELBASES[0], le=EGO_WHEELBASES[1])
    max_speed: float = Field(default=50.0, gt=0.0, le=100.0)  # m/s
    max_accel: float = Field(default=3.5, gt=0.0, le=12.0)  # m/s²
    max_brake: float = Field(default=8.0, gt=0.0, le=12.0)  # m/s²
    max_steer: float = Field(default=0.65, gt=0.0, le=1.2)  # rad
    max_steer_rate: float = Field(default=0.9, gt=0.0, le=20.0)  # rad/s
    delay: float = Field(default=0.0, ge=0.0, le=1.0)  # s from a command to the actuators


class SensorSettings(Settings):
    """What the stack is told about other road users."""

    range: float = Field(default=100.0, gt=0.0, le=500.0)  # m, in clear weather
    occlusion: bool = True
    position_noise: float = Field(default=0.0, ge=0.0, le=5.0)  # m, standard deviation
    speed_noise: float = Field(default=0.0, ge=0.0, le=5.0)  # m/s, standard deviation
    dropout: float = Field(default=0.0, ge=0.0, le=1.0)  # share of the time for which an object in view goes unreported
    latency: float = Field(default=0.0, ge=0.0, le=1.0)  # s by which objects and lights are out of date
    ground_truth: bool = False  # no occlusion, noise, dropout, latency or weather; reports flag it


class EpisodeSettings(Settings):
    backend: str = EMBEDDED  # or one that is registered; see `hdsim_sim.backends`
    host: str = Field(default="127.0.0.1", min_length=1)  # of the CARLA server
    port: int = Field(default=2000, ge=1, le=65535)
    carla_timeout: float = Field(default=20.0, gt=0.0, le=3600.0)  # s of wall time for any one call
    map: str = "town"
    signals: Literal["auto", "map", "none"] = "auto"
    vehicles: int = Field(default=30, ge=0)  # besides the stack's
    pedestrians: int = Field(default=0, ge=0)
    parked: int = Field(default=0, ge=0)
    traffic: str = "normal"
    fleet: str = "car"  # a kind, `urban`, or weights such as `car=8,truck=1,cyclist=1`
    weather: Literal["clear", "rain", "fog", "night"] = "clear"
    stack: str | None = None
    stack_args: dict[str, Any] = {}
    stack_process: bool = False  # run a user's stack in a process of its own
    stack_timeout: float = Field(default=10.0, gt=0.0)  # s of wall time for one step
    ego: EgoSettings = EgoSettings()
    sensors: SensorSettings = SensorSettings()
    rules: Literal["1.0", "2.0", "2.1", "longest6", "bench2drive"] = "1.0"  # the Leaderboard rules for a route
    after_collision: Literal["stop", "continue"] = "stop"
    wreck_seconds: float = Field(default=30.0, gt=0.0)  # how long a wreck blocks the road
    duration: float | None = Field(default=None, gt=0.0)  # s; else 60 for traffic alone, or until the route ends
    dt: float = Field(default=0.1, ge=0.01, le=0.2)  # s
    seed: int = Field(default=0, ge=0, lt=2**63)
    record: bool = True  # false writes only episode.json
    llm: str = "library"  # the language model: `library` (none), `hf`, `hf:NAME` or `openai:MODEL`
    llm_max_calls: int | None = Field(default=None, ge=0)  # for a whole run or campaign
    llm_max_tokens: int | None = Field(default=None, ge=0)
    llm_fallback: bool = False  # go on without the model if it fails; reports flag it
    describe: list[str] = []  # drivers to add to the traffic, in words
    deliberate: str | None = None  # which drivers hand their tactical choices to the model
    peers: str | None = None  # the selector by which drivers choose whom to ask by radio
    uncertainty: str | None = None  # the drivers whose uncertainty is tracked: all, a count, id:4,7 or style:drunk
    monitor: str | None = None  # the folder of a trained failure monitor, which raises an alarm before a crash
    hand_over: bool = False  # at the monitor's alarm, the built-in stack `careful` takes over the ego
    param: list[str] = []  # `NAME=VALUE` for a scenario's parameters
    ego_entity: str | None = None  # the OpenSCENARIO entity that the stack drives
    driver: list[str] = []  # `ENTITY=STYLE`: an OpenSCENARIO entity that one of hdsim's drivers takes over
    sign: list[str] = []  # `X,Y:WORDS` by the road, which deliberating drivers read
    broadcast: list[str] = []  # `ID:WORDS` that a vehicle sends to them

    @model_validator(mode="before")
    @classmethod
    def _conceal_secrets(cls, given: Any) -> Any:
        """Replace secrets in the stack and its arguments by references, since settings are saved and shown."""
        if not isinstance(given, dict):
            return given
        names = [name for name in ("stack", "stack_args") if name in given]
        return given | dict(zip(names, concealed([given[name] for name in names]), strict=True))


def monitor_file(given: str) -> Path:
    """The monitor's file. `--monitor` may name either that or its folder."""
    path = Path(given).expanduser()
    return path if path.is_file() else path / MONITOR_FILE
