"""The flags that commands share, so that each is spelt, read and explained in one way.

`with_flags` passes on only what the user gave, so the defaults here are only shown in help. Reading them from
`EpisodeSettings` would import pydantic, which doubles the time of `hdsim --help`. A test holds the two together.
"""

import inspect
from collections.abc import Callable, Collection
from typing import Annotated, Any, NamedTuple

import typer

_NUMBER_METAVARS = {int: "N", float: "NUMBER"}


class UnreadableFlag(Exception):
    """A flag's value cannot be parsed. It is not a ValueError, which typer would catch and reword."""


class Flag(NamedTuple):
    name: str
    kind: Any
    default: Any  # only for display in help
    help: str
    metavar: str | None = None


PANELS = {
    "World": [
        Flag("map", str, "town", "A built-in name, an OpenDRIVE file, or a folder of towns for a route file.", "MAP"),
        Flag("signals", str, "auto", "Traffic lights: auto (added if the map has none), map (its own), none.", "MODE"),
        Flag("vehicles", int, 30, "Vehicles besides the stack's."),
        Flag("fleet", str, "car", "A kind of vehicle, urban, or weights: car=8,truck=1,cyclist=1.", "FLEET"),
        Flag("pedestrians", int, 0, "How many people on foot."),
        Flag("parked", int, 0, "How many parked vehicles."),
        Flag("weather", str, "clear", "clear, rain, fog or night.", "WEATHER"),
        Flag("wreck_seconds", float, 30.0, "How long a wreck blocks the road."),
    ],
    "Episode": [
        Flag("seed", int, 0, "The same seed gives the same results."),
        Flag("duration", float, None, "Simulated seconds. Without it: until the route ends, or 60 for traffic alone."),
        Flag("dt", float, 0.1, "Seconds in a step; 0.05 for a Leaderboard agent."),
        Flag("rules", str, "1.0", "CARLA Leaderboard scoring rules: 1.0, 2.0, 2.1, longest6 or bench2drive.", "RULES"),
        Flag("after_collision", str, "stop", "stop at the stack's first collision, or continue.", "WHAT"),
    ],
    "Scenario": [
        Flag("param", list[str], None, "Set a parameter, or give it the range LOW..HIGH. Repeatable.", "NAME=VALUE"),
        Flag("ego", str, None, "The OpenSCENARIO entity that the stack drives. Without it: Ego or hero.", "ENTITY"),
        Flag("driver", list[str], None, "Give an OpenSCENARIO entity to a human driver. Repeatable.", "ENTITY=STYLE"),
    ],
    "Stack": [
        Flag("stack_arg", list[str], None, "The stack's keyword argument, as JSON or text. Repeatable.", "KEY=VALUE"),
        Flag("stack_timeout", float, 10.0, "Seconds of wall time that the stack may take for a step."),
    ],
    "The stack's vehicle": [
        Flag("ego_length", float, 4.7, "Length in metres."),
        Flag("ego_width", float, 1.9, "Width in metres."),
        Flag("ego_wheelbase", float, None, "Wheelbase in metres. Without it: 0.6 of the length."),
        Flag("ego_max_speed", float, 50.0, "Top speed in m/s."),
        Flag("ego_max_accel", float, 3.5, "Hardest acceleration in m/s²."),
        Flag("ego_max_brake", float, 8.0, "Hardest braking in m/s²."),
        Flag("ego_max_steer", float, 0.65, "Largest steering angle, in radians at the front wheels."),
        Flag("ego_max_steer_rate", float, 0.9, "Fastest change of the steering angle, in rad/s."),
        Flag("ego_delay", float, 0.0, "Seconds from a command to the actuators."),
    ],
    "The stack's sensors": [
        Flag("sensor_range", float, 100.0, "How far the sensors reach in clear weather, in metres."),
        Flag("occlusion", bool, True, "Whether vehicles hide what is behind them."),
        Flag("sensor_position_noise", float, 0.0, "Standard deviation of the error in positions, in metres."),
        Flag("sensor_speed_noise", float, 0.0, "Standard deviation of the error in speeds, in m/s."),
        Flag("sensor_dropout", float, 0.0, "Share of the time for which an object in view goes unreported."),
        Flag("sensor_latency", float, 0.0, "Seconds by which objects and lights are out of date."),
        Flag("ground_truth", bool, False, "No occlusion, noise, dropout, latency or weather. Reports flag it."),
    ],
    "Language model": [
        Flag("llm", str, "library", "library (no model), hf, hf:NAME_OR_FOLDER or openai:MODEL.", "MODEL"),
        Flag("describe", list[str], None, "Add drivers who fit a description. Repeatable.", "TEXT"),
        Flag("deliberate", str, None, "Drivers for whom --llm decides: all, a count, id:4,7 or style:drunk.", "WHO"),
        Flag("sign", list[str], None, "A roadside sign that --deliberate drivers read. Repeatable.", "X,Y:WORDS"),
        Flag("broadcast", list[str], None, "A vehicle's message to --deliberate drivers. Repeatable.", "ID:WORDS"),
        Flag("llm_max_calls", int, None, "Stop rather than call the model more often. Cached replies are free."),
        Flag("llm_max_tokens", int, None, "Stop rather than use more of the model's tokens."),
        Flag("llm_fallback", bool, False, "Go on without the model if it fails or reaches a cap. Reports flag it."),
    ],
    "CARLA": [
        Flag("backend", str, "embedded", "embedded (hdsim's engine), or carla for a CARLA server's world.", "BACKEND"),
        Flag("host", str, "127.0.0.1", "The CARLA server's address.", "HOST"),
        Flag("port", int, 2000, "The CARLA server's port."),
        Flag("carla_timeout", float, 20.0, "Seconds to wait for any one answer of the server."),
    ],
    "Agents": [
        Flag("peers", str, None, "How drivers pick whom to ask by radio: mace, random, file.py:Class etc.", "SELECTOR"),
        Flag("uncertainty", str, None, "Track how unsure drivers are: all, a count, id:4,7 or style:drunk.", "WHO"),
        Flag("monitor", str, None, "Predict the stack's crashes, with the --out of `hdsim lab monitor`.", "DIR"),
        Flag("hand_over", bool, False, "At the alarm of --monitor, the built-in stack `careful` takes over."),
    ],
    "Results": [
        Flag("out", str, None, "The folder for results. Without it: a new one under results/.", "DIR"),
        Flag("overwrite", bool, False, "Replace results that are already there. Other files are kept."),
        Flag("record", bool, True, "Save trajectories for replays. A campaign always does so for its failures."),
    ],
}

STACK_HELP = "basic, careful, script, package.module:Name, path/to/file.py:Name, exec:COMMAND or leaderboard:AGENT.py."
STACK_PROCESS_HELP = "Run a stack of your own in a separate process, which is safest if it may hang or crash."
TRAFFIC_HELP = "A style (aggressive+drunk), a named mix (mixed, everyday) or weights (drunk=1,normal=4)."
ROUTES_HELP = "A Leaderboard route file, or how many routes to generate."
MAP_HELP = "A built-in name or an OpenDRIVE file."
EXPLAIN = Flag("explain", str, "distinct", "Failures to find a cause of: none, distinct (one of a kind), all.", "WHICH")
WORKERS = Flag("workers", int, None, "Worker processes. Without it: one for each core. Results never depend on it.")
QUICK = Flag("quick", bool, False, "A small sample, for a first look.")


def with_flags(
    *own: Flag, argument: Flag | None = None, only: Collection[str] | None = None
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command `(as_json, **flags)` its own flags and the shared ones. It receives those that were given.

    Its positional `argument` is needed if that has the default `...`. `only` names its shared flags, if not all.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        def call(**values: Any) -> None:
            command(**{name: value for name, value in values.items() if value is not None and value != []})

        common = [(flag, panel) for panel, flags in PANELS.items() for flag in flags]
        parameters = [_parameter(flag, "Options") for flag in own]
        parameters += [_parameter(flag, panel) for flag, panel in common if only is None or flag.name in only]
        if argument:
            positional = typer.Argument(help=argument.help, metavar=argument.metavar, show_default=False)
            parameters.append(_keyword(argument.name, Annotated[argument.kind | None, positional], argument.default))
        parameters.append(_keyword("as_json", AsJson, default=False))
        call.__name__, call.__doc__ = command.__name__, command.__doc__
        call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return call

    return decorate


def option(flag: Flag, panel: str | None = None, shown: bool | str = False) -> Any:
    """A flag as a parameter's annotation. Help shows the parameter's own default, unless `shown` gives another."""
    word = flag.name.replace("_", "-")
    spelling = f"--{word}/--no-{word}" if flag.default is True or flag.name == "stack_process" else f"--{word}"
    return typer.Option(
        spelling,
        help=flag.help,
        metavar=flag.metavar or _NUMBER_METAVARS.get(flag.kind),
        parser=_number_parser(spelling, flag.kind) if flag.kind in _NUMBER_METAVARS else None,
        show_default=shown,
        rich_help_panel=panel,
    )


def shared(name: str) -> Any:
    """One flag of `PANELS`, for a parameter's annotation."""
    return option(next(flag for flags in PANELS.values() for flag in flags if flag.name == name))


def number(name: str, kind: type, help_text: str, metavar: str | None = None) -> Any:
    """A numeric flag of one command's own, for a parameter's annotation."""
    return option(Flag(name, kind, None, help_text, metavar))


def _number_parser(spelling: str, kind: type) -> Callable[[str], Any]:
    """A parser of numbers whose error message, unlike typer's own, quotes the value."""

    def parse(text: str) -> Any:
        try:
            return kind(text)
        except ValueError:
            raise UnreadableFlag(f"{spelling} '{text}': should be a {'whole ' * (kind is int)}number.") from None

    return parse


def _parameter(flag: Flag, panel: str) -> inspect.Parameter:
    default = {True: "on", False: "off"}[flag.default] if flag.kind is bool else flag.default
    given = option(flag, panel, shown=default not in (None, "off") and str(default))
    return _keyword(flag.name, Annotated[flag.kind | None, given])


def _keyword(name: str, annotation: Any, default: Any = None) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Seed = Annotated[int, shared("seed")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is already at --out.")]
