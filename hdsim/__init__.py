"""Roads, the engine, the stack interface, recording and measures."""

from typing import TYPE_CHECKING

from hdsim.errors import InputError
from hdsim.lazy import lazy_exports

if TYPE_CHECKING:
    from hdsim.stack.control import Control, Trajectory
    from hdsim.stack.observation import Observation, ResetInfo

__all__ = ["Control", "InputError", "Observation", "ResetInfo", "Trajectory"]

__getattr__ = lazy_exports(
    __name__,
    {
        "hdsim.stack.control": ["Control", "Trajectory"],
        "hdsim.stack.observation": ["Observation", "ResetInfo"],
    },
)
