"""The lab: research on drivers as language-model agents. It exports the classes that `--method` lets you subclass."""

from typing import TYPE_CHECKING

from hdsim.lazy import lazy_exports

if TYPE_CHECKING:
    from hdsim_agents_lab.peers.selector import Feedback, Offer, Selector
    from hdsim_agents_lab.uncertainty.estimators import Estimator

__all__ = ["Estimator", "Feedback", "Offer", "Selector"]

__getattr__ = lazy_exports(
    __name__,
    {
        f"{__name__}.peers.selector": ["Feedback", "Offer", "Selector"],
        f"{__name__}.uncertainty.estimators": ["Estimator"],
    },
)
