"""`Faulty`: a sound planner with bugs planted around it, and the table of those bugs."""

import inspect
import sys
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic.alias_generators import to_snake

from hdsim import Control, InputError, Observation, ResetInfo
from hdsim.errors import suggest
from hdsim.stack.loading import load_factory
from hdsim_drivers import Basic
from hdsim_validation.planted import earlier, harmless, later
from hdsim_validation.planted.bug import Bug

STACK = "hdsim_validation.planted:Faulty"
PLANNERS = ("basic", "example")
EXAMPLE = Path("examples/planner.py")
HORIZON = 3.0  # s that the example planner looks ahead, as in the tutorial

# The example planner's name for each constant that it shares with `Basic`.
_EXAMPLE_CONSTANTS = {
    "time_gap": "TIME_GAP",
    "standstill_gap": "STANDING_GAP",
    "accel": "ACCELERATION",
    "comfortable_brake": "BRAKING",
    "cornering": "CORNERING",
    "side_margin": "SIDE_MARGIN",
}


def _bugs_in(module: ModuleType) -> dict[str, type[Bug]]:
    classes = (each for each in vars(module).values() if inspect.isclass(each) and each.__module__ == module.__name__)
    return {to_snake(each.__name__): each for each in classes if issubclass(each, Bug)}


SETS = {"earlier": _bugs_in(earlier), "later": _bugs_in(later), "harmless": _bugs_in(harmless)}
BUGS = {name: bug for bugs in SETS.values() for name, bug in bugs.items()}


def faulty_settings(*bugs: str, planner: str | None = None) -> dict[str, Any]:
    """The `stack` and `stack_args` of a planner with these bugs."""
    return {"stack": STACK, "stack_args": {"bugs": "+".join(bugs)} | ({"planner": planner} if planner else {})}


def sound_settings(planner: str) -> dict[str, Any]:
    """Likewise of the planner alone. It drives as `Faulty` does with no bug, and sooner."""
    if planner == "basic":
        return {"stack": planner, "stack_args": {}}
    return {"stack": f"{EXAMPLE}:Planner", "stack_args": {"horizon": HORIZON}}


def _example_planner(constants: dict[str, float]) -> Any:
    """The class, from a copy of its module in which the constants are replaced."""
    if not EXAMPLE.is_file():
        raise InputError(f"The example planner is '{EXAMPLE}', which is not here. Run it from hdsim's repository.")
    planner = load_factory(f"{EXAMPLE}:Planner")
    for name, value in constants.items():
        if name not in _EXAMPLE_CONSTANTS:
            raise InputError(f"The example planner has no '{name}', so this bug needs planner=basic.")
        setattr(sys.modules[planner.__module__], _EXAMPLE_CONSTANTS[name], value)
    return planner


class Faulty:
    """`bugs` are names joined by `+`. `planner` is `basic` or `example`; without it, that of the first bug."""

    def __init__(self, bugs: str = "", planner: str | None = None) -> None:
        names = [name.strip() for name in str(bugs).lower().split("+") if name.strip()]
        for name in names:
            if name not in BUGS:
                raise InputError(f"The bug '{name}' is not known. {suggest(name, BUGS)}")
        self._kinds = [BUGS[name] for name in dict.fromkeys(names)]
        planner = planner or (self._kinds[0].planner if names else "basic")
        if planner not in PLANNERS:
            raise InputError(f"The planner '{planner}' is not known. {suggest(str(planner), PLANNERS)}")
        constants = {name: value for kind in self._kinds for name, value in kind.constants.items()}
        self.keeps_to_lanes = planner == "basic"
        self._build = (
            partial(Basic, **constants) if planner == "basic" else partial(_example_planner(constants), HORIZON)
        )

    def reset(self, info: ResetInfo) -> None:
        self._bugs, self._planner = [kind(info) for kind in self._kinds], self._build()
        if isinstance(self._planner, Basic):
            self._planner.reset(info)

    def step(self, obs: Observation) -> Control:
        for bug in self._bugs:
            bug.see(obs)
        control: Control = self._planner.step(obs)
        for bug in self._bugs:
            bug.act(control, obs)
        return control
