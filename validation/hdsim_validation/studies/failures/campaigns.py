"""Campaigns as parts of a study, which therefore resumes where it stopped."""

from pathlib import Path
from typing import Any

from hdsim_evaluation.api import stress
from hdsim_evaluation.report.ranking import Row
from hdsim_evaluation.resuming import document_or_none
from hdsim_sim.results_folder import CAMPAIGN_FILE
from hdsim_validation.runner import Options


def campaign(options: Options, study: Path, name: str, **flags: Any) -> dict[str, Any]:
    """The content of campaign.json. One that is there with these flags is kept, unless the study overwrites."""
    flags = {"map": options.map, "explain": "none", **flags}
    found, afresh = document_or_none(study / name / CAMPAIGN_FILE), options.overwrite
    if found and not afresh and all(found["flags"].get(flag, value) == value for flag, value in flags.items()):
        return found
    return stress(**flags, workers=options.workers, out=study / name, overwrite=afresh or bool(found)).document


def to_fix(episode: Row) -> set[tuple[str, str]]:
    """The type and place of each failure that is to fix."""
    return {(each["type"], each["place"]) for each in episode["failures"] if each["to_fix"]}
