"""`Bug`: the base of a planted bug."""

from collections.abc import Mapping
from typing import ClassVar, Literal

from hdsim import Control, Observation, ResetInfo


class Bug:
    """Edits a planner's observation, its constants or its control. One is built for each episode.

    A subclass is named by its class's name in snake case, and its docstring says what the stack does wrong.
    """

    stage: ClassVar[Literal["perception", "prediction", "planning", "control"]]
    planner: ClassVar[Literal["basic", "example"]] = "basic"  # the one that it is planted in, unless another is named
    constants: ClassVar[Mapping[str, float]] = {}  # by the names of `Basic.constants`

    def __init__(self, info: ResetInfo) -> None:
        self.info = info

    def see(self, obs: Observation) -> None:
        """Edit the observation before the planner gets it."""

    def act(self, control: Control, obs: Observation) -> None:
        """Edit the control that the planner has given."""
