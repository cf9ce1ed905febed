"""Scores, campaigns and reports."""

from typing import TYPE_CHECKING

from hdsim.lazy import lazy_exports

if TYPE_CHECKING:
    from hdsim_evaluation.campaign.api import StressResult, stress

__all__ = ["StressResult", "stress"]

__getattr__ = lazy_exports(__name__, {"hdsim_evaluation.campaign.api": __all__})
