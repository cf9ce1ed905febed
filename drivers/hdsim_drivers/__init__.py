"""Human-like drivers and the built-in stacks. The public names are for a `chooser` of your own."""

from typing import TYPE_CHECKING

from hdsim.lazy import lazy_exports

if TYPE_CHECKING:
    from hdsim_drivers.deliberation.situation import Decision, Situation

__all__ = ["Decision", "Situation"]

__getattr__ = lazy_exports(__name__, {f"{__name__}.deliberation.situation": __all__})
