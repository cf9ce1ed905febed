"""Chooses the user's files (stack, maps, scenarios, data) that are shipped to the nodes of a Ray cluster."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

from hdsim.errors import InputError
from hdsim.recording.files import SUMMARY_FILE
from hdsim.roads.builtin import is_builtin
from hdsim.secrets import secrets_for
from hdsim.stack.handle import set_up_timeout
from hdsim.stack.loading import BUILT_IN_STACKS, is_program, split_command, split_spec
from hdsim.stack.source_digests import texts_in
from hdsim_drivers.llm.specs import parse_spec
from hdsim_evaluation.executors.probe import probe
from hdsim_evaluation.executors.staged_files import File, Manifest, StagedFiles
from hdsim_sim.console import say
from hdsim_sim.results_folder import CAMPAIGN_FILE
from hdsim_sim.settings import EpisodeSettings, monitor_file

MAX_BYTES, MAX_FILES = 2**30, 50_000
CODE = (".py", ".scenic")  # such a file may import or read whatever lies beside it
SHORTEST_SECRET = 12  # characters; a shorter value of a variable is not searched for in files

_LEFT_OUT = re.compile(r"\..*|__pycache__|node_modules|.*\.(pem|key|p12|env)|id_(rsa|ecdsa|ed25519)", re.IGNORECASE)
_MARKS_OF_A_FOLDER_LEFT_OUT = ("pyvenv.cfg", "conda-meta", CAMPAIGN_FILE, SUMMARY_FILE)
_SECRET_VARIABLE = re.compile(r".*_(KEY|TOKEN|SECRET|PASSWORD)")


class FileSelection:
    """The files to ship. A name that is no file or folder is skipped, so any word that may be one can be added."""

    def __init__(self) -> None:
        self._sizes: dict[Path, int] = {}
        self._bytes = 0
        self._walked: set[Path] = set()
        self._links: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._import_folders: list[str] = []
        self._secrets: dict[str, Any] = {}

    def add_settings(self, settings: EpisodeSettings) -> None:
        """Add the files that an episode with these settings reads, except its map."""
        self._secrets |= secrets_for([settings.stack, settings.stack_args])
        if settings.stack and is_program(settings.stack):
            program, *words = split_command(settings.stack)
            for word in [program] * _is_own_program(program) + words:
                for name in (word, word.partition("=")[2], word.rpartition(":")[0]):
                    self.add(name)
                    self._name(name.replace(str(Path.home()), "~", 1))  # as it may have been typed
        elif settings.stack and settings.stack not in BUILT_IN_STACKS:
            self._add_code(settings.stack, settings.stack_args, settings)
        for text in texts_in(settings.stack_args):
            self.add(text)
        if settings.monitor is not None:
            self.add(monitor_file(settings.monitor))
            self._name(settings.monitor)
        if settings.peers and ":" in settings.peers:
            self._add_code(settings.peers, None, settings)
        if calls_a_model(settings) and parse_spec(settings.llm)[0] == "hf":
            self.add(parse_spec(settings.llm)[1])

    def add_map(self, source: str) -> None:
        if not is_builtin(source):
            self.add(source)

    def add(self, given: str | os.PathLike[str]) -> None:
        """Add a file, a folder with all that it holds, or a file of code with its folder."""
        name = os.fspath(given)
        if name and os.path.exists(path := _full(name)):  # noqa: PTH110, since a word may be too long a name
            self._add(path, name)
            if path.suffix.lower() in CODE:
                self._add(path.resolve().parent, name)
            self._name(name)

    def staged_files(self) -> StagedFiles:
        secrets = {
            variable: os.fsencode(value)
            for variable, value in os.environ.items()
            if _SECRET_VARIABLE.fullmatch(variable) and len(value) >= SHORTEST_SECRET
        }
        files = {}
        for path in self._sizes:
            content = path.read_bytes()
            if variable := next((name for name, secret in secrets.items() if secret in content), None):
                say(f"Note: '{path}' is not sent to the nodes, since it holds the value of {variable}.")
            else:
                files[str(path)] = File(content, os.access(path, os.X_OK))
        if files:
            say(f"Sending {len(files):,} file{'s' * (len(files) > 1)} to the nodes ({self._bytes / 2**20:.1f} MB).")
        manifest = Manifest(
            str(Path.cwd()), tuple(dict.fromkeys(self._import_folders)), self._names, secrets=self._secrets
        )
        return StagedFiles(manifest, files, self._links)

    def _add_code(self, spec: str, args: dict[str, Any] | None, settings: EpisodeSettings) -> None:
        if (source := split_spec(spec)[0]).lower().endswith(".py"):
            self.add(source)
        used = probe(spec, args, set_up_timeout(settings.stack_timeout))
        self._import_folders += used.import_folders
        for name in (*used.modules, *(name for name in used.data if not any(map(_is_left_out, Path(name).parts)))):
            self._add(_full(name), name)

    def _name(self, name: str) -> None:
        """Have this path translated to the node's copy, if any. An empty folder is for output, and is left as it is."""
        if name.startswith(("/", "~")) and os.path.exists(path := _full(name)):  # noqa: PTH110
            real = path.resolve()
            if real in self._sizes or any(real in each.parents for each in self._sizes):
                self._names[name] = str(path)

    def _add(self, path: Path, cause: str) -> None:
        real = path.resolve()
        if real != path:
            self._links[str(path)] = str(real)
        if real in self._sizes or real in self._walked or not os.access(real, os.R_OK):
            return
        if real.is_file():
            self._sizes[real] = real.stat().st_size
            self._bytes += self._sizes[real]
            if self._bytes > MAX_BYTES or len(self._sizes) > MAX_FILES:
                raise self._too_much(cause)
        elif real.is_dir():
            self._walked.add(real)
            for inner in sorted(real.iterdir()):
                marks = (os.path.lexists(inner / mark) for mark in _MARKS_OF_A_FOLDER_LEFT_OUT)
                if not _is_left_out(inner.name) and os.path.exists(inner) and not any(marks):  # noqa: PTH110
                    self._add(inner, cause)

    def _too_much(self, cause: str) -> InputError:
        by_folder = Counter[Path]()
        for path, size in self._sizes.items():
            by_folder[path.parent] += size if self._bytes > MAX_BYTES else 1
        return InputError(
            f"--executor ray: with '{cause}' there is more to send than the limit of {MAX_BYTES >> 20:,} MB or "
            f"{MAX_FILES:,} files, most of it in '{by_folder.most_common(1)[0][0]}'. A file of code takes its whole "
            "folder along: give it a folder of its own."
        )


def calls_a_model(settings: EpisodeSettings) -> bool:
    """Whether episodes call a language model while they run. Writing styles beforehand does not count."""
    return parse_spec(settings.llm)[0] != "library" and (settings.deliberate, settings.peers) != (None, None)


def _full(name: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(name)))  # noqa: PTH100, PTH111, since links are to be kept


def _is_left_out(name: str) -> bool:
    return name != ".." and bool(_LEFT_OUT.fullmatch(name))


def _is_own_program(word: str) -> bool:
    """Whether a program is the user's own, to be shipped. An installed one must be installed on the nodes too."""
    folder = _full(word).parent
    is_installed = (folder.parent / "pyvenv.cfg").exists() or (folder.parent / "conda-meta").exists()
    return "/" in word and not is_installed and (str(folder) not in os.get_exec_path() or not word.startswith("/"))
