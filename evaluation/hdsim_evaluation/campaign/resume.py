"""Decides whether a folder is new, holds this campaign unfinished, or must not be touched."""

import json
from pathlib import Path
from typing import Any

from hdsim.files import write_json
from hdsim.json_input import check_format
from hdsim.recording.episode import FINDINGS_FILE, SUMMARY_FILE
from hdsim_evaluation.campaign.plan import Plan
from hdsim_evaluation.resuming import document_or_none
from hdsim_scenarios.console import say
from hdsim_scenarios.flags import spelled
from hdsim_scenarios.results_folder import (
    CAMPAIGN_FILE,
    EPISODES_FOLDER,
    LEDGER_FILE,
    PLAN_FILE,
    clear_results,
    clear_scratch,
    refuse_results,
)

FORMAT = 1
# So that a campaign which a model or a server stopped can go on.
MAY_CHANGE = ("llm_max_calls", "llm_max_tokens", "llm_fallback", "host", "port", "carla_timeout")


def claim_folder(folder: Path, plan: Plan, overwrite: bool) -> None:
    """Make the folder this campaign's. What it has done there before is kept."""
    flags = {flag: value for flag, value in plan.flags().items() if flag not in MAY_CHANGE}
    wanted = json.loads(json.dumps({"format": FORMAT, "flags": flags, "inputs": plan.inputs()}))
    if not overwrite:
        found = document_or_none(folder / PLAN_FILE)
        if (folder / CAMPAIGN_FILE).exists():
            refuse_results(folder, "a finished campaign")
        if found == wanted:
            clear_scratch(folder)
            done = sum(is_done(path) for path in folder.glob(f"{EPISODES_FOLDER}/*"))
            say(f"Resuming: {min(done, plan.total)} of {plan.total} episodes are already done.")
            return
        if found is not None and isinstance(found.get("format"), int) and found["format"] > FORMAT:
            check_format(found["format"], FORMAT, f"'{folder / PLAN_FILE}'")
        if found is None or not all(isinstance(found.get(key), dict) for key in ("flags", "inputs")):
            refuse_results(folder)
        elif any(folder.glob(f"{EPISODES_FOLDER}/*/{SUMMARY_FILE}")):
            refuse_results(folder, f"an unfinished campaign with {_difference(found, wanted)}")
    clear_results(folder)
    (folder / LEDGER_FILE).unlink(missing_ok=True)
    write_json(folder / PLAN_FILE, wanted)


def is_done(episode_folder: Path) -> bool:
    return was_run(episode_folder) and document_or_none(episode_folder / FINDINGS_FILE) is not None


def was_run(episode_folder: Path) -> bool:
    summary = document_or_none(episode_folder / SUMMARY_FILE)
    return summary is not None and summary.get("status", "simulator_error") != "simulator_error"


def _difference(found: dict[str, Any], wanted: dict[str, Any]) -> str:
    for flag, value in wanted["flags"].items():
        if found["flags"].get(flag) != value:
            return f"{spelled(flag)} {found['flags'].get(flag)!r:.200}, not {value!r}"
    changed = [name for name, digest in wanted["inputs"].items() if found["inputs"].get(name) != digest]
    return f"another {changed[0] if changed else 'format'}"
