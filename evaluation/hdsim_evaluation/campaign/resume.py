"""Resuming a campaign: plan.json holds its flags and inputs, and each finished episode's folder is kept."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hdsim.errors import InputError
from hdsim.io.files import write_json
from hdsim.io.json_input import check_format
from hdsim.recording.files import FINDINGS_FILE, SUMMARY_FILE
from hdsim.secrets import secrets_for
from hdsim.stack.source_digests import changed_file
from hdsim_evaluation.campaign.plan import Plan
from hdsim_evaluation.resuming import STACK_FILES, document_or_none, first_difference
from hdsim_sim import results_folder
from hdsim_sim.console import say
from hdsim_sim.own_files import refuse_foreign
from hdsim_sim.results_folder import CAMPAIGN_FILE, CAMPAIGN_FILES, EPISODE_FOLDERS, OF_A_CAMPAIGN, PLAN_FILE

FORMAT = 1
AGAINST_FILES = "against_files"
# Flags that may differ on resuming, so that a campaign which a model or a server stopped can go on.
MAY_CHANGE = ("llm_max_calls", "llm_max_tokens", "llm_fallback", "host", "port", "carla_timeout")


def begin_or_resume(folder: Path, plan: Plan, overwrite: bool) -> None:
    """Begin the campaign in the folder, or resume it there. Other results are refused, unless `overwrite` is set."""
    flags = {flag: value for flag, value in plan.flags().items() if flag not in MAY_CHANGE}
    wanted = json.loads(json.dumps({"format": FORMAT, "flags": flags, "inputs": plan.inputs()}))
    found = document_or_none(folder / PLAN_FILE) or {}
    if not overwrite and isinstance(found.get("format"), int) and found["format"] > FORMAT:
        check_format(found["format"], FORMAT, f"'{folder / PLAN_FILE}'")
    refuse_foreign(folder, CAMPAIGN_FILES)
    if not overwrite:
        if (folder / CAMPAIGN_FILE).exists():
            results_folder.refuse_results(folder, "a finished campaign")
        if not all(isinstance(found.get(key), dict) for key in ("flags", "inputs")):
            results_folder.refuse_results(folder)
        elif (difference := _difference(found, wanted) or _stack_difference(folder, found, plan)) is None:
            _resume(folder, plan)
            return
        elif any(folder.glob(f"{EPISODE_FOLDERS}/{SUMMARY_FILE}")):
            results_folder.refuse_results(folder, f"an unfinished campaign with {difference}")
    refuse_foreign(folder, OF_A_CAMPAIGN)
    results_folder.clear_results(folder)
    write_json(folder / PLAN_FILE, wanted | {STACK_FILES: plan.stack_files, AGAINST_FILES: plan.against_files})


def _resume(folder: Path, plan: Plan) -> None:
    results_folder.clear_scratch(folder)
    done = sum(is_done(path) for path in folder.glob(EPISODE_FOLDERS))
    say(f"Resuming: {min(done, plan.total)} of {plan.total} episodes are already done.")
    if secrets_for([plan.settings.stack, plan.settings.stack_args, list(plan.against or ())]):
        say("Note: Secrets are not saved, so the stack's are not compared with those that it had before.")


def refuse_another_stack(episode_folder: Path, summary: Mapping[str, Any], first_seen: dict[str, str]) -> None:
    """Discard the episode and stop, if its worker imported a stack file that changed during the campaign."""
    for name, digest in _stack_files(summary).items():
        if first_seen.setdefault(name, digest) != digest:
            results_folder.clear_episode(episode_folder)
            raise InputError(
                f"'{name}' was changed while the campaign ran, so it would mix two stacks. Undo the change and run "
                "the same command to go on, or start again with --overwrite."
            )


def is_done(episode_folder: Path) -> bool:
    return was_run(episode_folder) and document_or_none(episode_folder / FINDINGS_FILE) is not None


def was_run(episode_folder: Path) -> bool:
    summary = document_or_none(episode_folder / SUMMARY_FILE)
    return summary is not None and summary.get("status", "simulator_error") != "simulator_error"


def _difference(found: dict[str, Any], wanted: dict[str, Any]) -> str | None:
    return (
        first_difference(found["flags"], dict.fromkeys(found["flags"]) | wanted["flags"], {})
        or first_difference(found["inputs"], {}, wanted["inputs"])
        or (None if all(found.get(key) == value for key, value in wanted.items()) else "another format")
    )


def _stack_difference(folder: Path, found: dict[str, Any], plan: Plan) -> str | None:
    imported = {
        file
        for path in folder.glob(f"{EPISODE_FOLDERS}/{SUMMARY_FILE}")
        for file in _stack_files(document_or_none(path) or {}).items()
    }
    changes = (changed_file({name: digest}) for name, digest in sorted(imported))
    name = changed_file(_stack_files(found), plan.stack_files | plan.against_files) or next(filter(None, changes), None)
    return name and f"another stack file: {name!r} has changed"


def _stack_files(document: Mapping[str, Any]) -> dict[str, str]:
    return stored_digests(document, STACK_FILES) | stored_digests(document, AGAINST_FILES)


def stored_digests(document: Mapping[str, Any], key: str) -> dict[str, str]:
    files = document.get(key)
    return {name: str(digest) for name, digest in files.items()} if isinstance(files, dict) else {}
