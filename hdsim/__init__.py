"""Roads, the engine, the stack interface, recording and measures.

The names that a user's stack needs are exported here, and imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hdsim.errors import InputError
    from hdsim.stack.control import Control, Trajectory
    from hdsim.stack.info import ResetInfo
    from hdsim.stack.observation import Observation

__all__ = ["Control", "InputError", "Observation", "ResetInfo", "Trajectory"]

_HOMES = {
    "Control": "hdsim.stack.control",
    "InputError": "hdsim.errors",
    "Observation": "hdsim.stack.observation",
    "ResetInfo": "hdsim.stack.info",
    "Trajectory": "hdsim.stack.control",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hdsim' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)
