"""Gymnasium and PettingZoo environments for reinforcement learning. Importing this registers `hdsim/Drive-v0`."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from hdsim.errors import missing_extra
from hdsim.lazy import lazy_exports

if not (find_spec("gymnasium") and find_spec("pettingzoo")):
    raise ImportError(str(missing_extra(__name__, "gym")))

import gymnasium

if TYPE_CHECKING:
    from hdsim_scenarios.learning.drivers_env import DriversEnv
    from hdsim_scenarios.learning.encoding import FEATURES
    from hdsim_scenarios.learning.policy import PolicyStack
    from hdsim_scenarios.learning.stack_env import DriveEnv

__all__ = ["ENV_ID", "FEATURES", "DriveEnv", "DriversEnv", "PolicyStack"]

ENV_ID = "hdsim/Drive-v0"

gymnasium.register(ENV_ID, f"{__name__}.stack_env:DriveEnv")

__getattr__ = lazy_exports(
    __name__,
    {
        f"{__name__}.drivers_env": ["DriversEnv"],
        f"{__name__}.encoding": ["FEATURES"],
        f"{__name__}.policy": ["PolicyStack"],
        f"{__name__}.stack_env": ["DriveEnv"],
    },
)
