"""What a study has finished so far, kept in its folder so that it can go on after a stop."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hdsim.errors import InputError
from hdsim.io.files import write_json
from hdsim.io.json_input import read_own_json
from hdsim.roads.load import load_map
from hdsim.secrets.store import without_secrets
from hdsim.stack.source_digests import changed_file, stack_digests
from hdsim_agents_lab.lab_folder import FINISHED_FILES, FORMAT
from hdsim_evaluation.resuming import STACK_FILES, other_unfinished, resumable
from hdsim_sim.console import say
from hdsim_sim.flags import spelled
from hdsim_sim.own_files import own_files, refuse_foreign, remove_own
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.user_stack import close_stack

JOURNAL_FOLDER, PLAN = "journal", "plan"
LARGEST_PAGE = 1 << 26  # bytes


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder = folder / JOURNAL_FOLDER

    def once(self, name: str, work: Callable[[], Any]) -> Any:
        """The JSON that `work` gives, or gave."""
        path = self.folder / f"{name}.json"
        if not path.exists():
            write_json(path, {"format": FORMAT, "content": work()})
        if "content" not in (page := read_own_json(path, LARGEST_PAGE, FORMAT)):
            raise InputError(f"'{path}' has no content. Delete it, and that part is done again.")
        return page["content"]

    @property
    def is_blank(self) -> bool:
        return all(path.stem == PLAN for path in own_files(self.folder, ["*"]))

    def discard(self) -> None:
        if (self.folder / f"{PLAN}.json").exists():
            remove_own(self.folder.parent, [f"{JOURNAL_FOLDER}/*"])


def inputs_of(maps: Iterable[str | None], code: Mapping[str, str]) -> dict[str, Any]:
    """Digests of what the flags only name. `code` has those of the user's stack or methods."""
    return {
        "version of hdsim": version("hdsim"),
        "version of a map": [load_map(name).digest for name in maps if name],
        STACK_FILES: dict(code),
    }


def episode_inputs(settings: EpisodeSettings, other_map: str | None) -> dict[str, Any]:
    return inputs_of([settings.map, other_map], stack_digests(str(settings.stack), settings.stack_args))


@contextmanager
def journal_in(
    folder: Path, flags: Mapping[str, Any], overwrite: bool, inputs: Mapping[str, Any] | None = None
) -> Iterator[Journal]:
    """`flags` and `inputs` decide the results. A study that was begun with others is refused."""
    journal, plan = Journal(folder), json.loads(json.dumps({**flags, **(inputs or {})}))
    refuse_foreign(folder, [f"{JOURNAL_FOLDER}/{name}" for name in (f"{PLAN}.json", "seed-*.json")])
    remove_own(folder, FINISHED_FILES if overwrite else ())
    if overwrite or journal.is_blank:
        journal.discard()
    found = journal.once(PLAN, lambda: plan)
    for name, value in plan.items():
        other = found.get(name) if isinstance(found, dict) else None
        if name == STACK_FILES and isinstance(other, dict):
            if changed := changed_file(other, value):
                raise other_unfinished(
                    folder, "study", f"another version of a file that it names: {changed!r} has changed"
                )
        elif other != value:
            difference = (
                f"{spelled(name)} {without_secrets(other)!r}, not {value!r}" if name in flags else f"another {name}"
            )
            raise other_unfinished(folder, "study", difference)
    if not journal.is_blank:
        say("Resuming: what was finished is kept.")
    try:
        with resumable(folder):
            yield journal
    finally:
        close_stack()
        if journal.is_blank:
            journal.discard()
