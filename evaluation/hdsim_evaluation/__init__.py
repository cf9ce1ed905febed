"""Judges a stack: campaigns, search for failures, verdicts, regression cases, gates and reports."""

from typing import TYPE_CHECKING

from hdsim.lazy import lazy_exports

if TYPE_CHECKING:
    from hdsim_evaluation.api import StressResult, stress
    from hdsim_evaluation.judging import Judgement, judge
    from hdsim_evaluation.search.boundary import classify

__all__ = ["Judgement", "StressResult", "classify", "judge", "stress"]

__getattr__ = lazy_exports(
    __name__,
    {
        f"{__name__}.api": ["StressResult", "stress"],
        f"{__name__}.judging": ["Judgement", "judge"],
        f"{__name__}.search.boundary": ["classify"],
    },
)
