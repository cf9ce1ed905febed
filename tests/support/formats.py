"""The stored campaign among the examples of file formats, which is named from their folder."""

from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

from hdsim_evaluation import stress

CAMPAIGN = {
    "map": "crossroads.xodr",
    "routes": "routes.xml",
    "stack": "stack.py:Blind",
    "traffic": "mixed",
    "vehicles": 3,
    "repeats": 1,
    "duration": 4,
    "workers": 1,
    "out": "campaign",
}


def resume_campaign(whatever_its_plan=False):
    """As if it had been stopped just before its end. Its plan is another release's, unless that is overlooked."""
    Path("campaign/campaign.json").unlink(missing_ok=True)
    with patch("hdsim_evaluation.api.begin_or_resume") if whatever_its_plan else nullcontext():
        return stress(**CAMPAIGN)
