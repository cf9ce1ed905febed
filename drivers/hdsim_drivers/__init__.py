"""Human-like drivers and the built-in stacks. The public names are those stacks, and what a `chooser` needs."""

from typing import TYPE_CHECKING

from hdsim.lazy import lazy_exports

if TYPE_CHECKING:
    from hdsim_drivers.deliberation.situation import Decision, Situation
    from hdsim_drivers.stacks.classes import Basic, Careful

__all__ = ["Basic", "Careful", "Decision", "Situation"]

__getattr__ = lazy_exports(
    __name__,
    {
        "hdsim_drivers.deliberation.situation": ["Decision", "Situation"],
        "hdsim_drivers.stacks.classes": ["Basic", "Careful"],
    },
)
