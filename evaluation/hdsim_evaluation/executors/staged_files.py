"""Copies of the user's files on a Ray node, and the translation of paths between the user's machine and the node.

A node keeps each file at its full path on the user's machine, under a root of its own, and works in the copy of the
user's working folder. So relative paths hold as they are. A full path gains the root on its way to the node and loses
it on the way back, and results, tracebacks included, read as if they had been made locally.
"""

import io
import os
import pickle
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple


class File(NamedTuple):
    content: bytes
    executable: bool


@dataclass(frozen=True)
class Manifest:
    """What a node needs to know about the shipped files. Its paths are absolute, as on the user's machine."""

    working_folder: str
    import_folders: tuple[str, ...]
    names: dict[str, str]  # the absolute path for each name that the user gave starting with / or ~
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:16])
    secrets: dict[str, Any] = field(default_factory=dict, repr=False)  # of the stack; they stay in memory

    @cached_property
    def _named(self) -> re.Pattern[str]:
        """Matches `names`, but only whole: a style's file within a shipped folder is a label, and must not change."""
        names = "|".join(map(re.escape, sorted(self.names, key=len, reverse=True))) or "(?!)"
        return re.compile(rf"(?<![\w.~/-])(?:{names})(?![\w./-])")

    def pickle_for_node(self, value: object, root: str) -> bytes:
        """Pickle a value, with the node's paths in place of the user's."""

        def translate(text: str, is_path: bool) -> str:
            if is_path:
                return root + text if text.startswith("/") else text
            return self._named.sub(lambda found: root + self.names[found[0]], text) if "/" in text else text

        return _pickled(value, translate)


@dataclass(frozen=True)
class StagedFiles:
    manifest: Manifest
    files: dict[str, File]
    links: dict[str, str]  # each symbolic link's target

    def unpack(self, root: str) -> None:
        Path(root + self.manifest.working_folder).mkdir(parents=True, exist_ok=True)
        for name, file in self.files.items():
            (path := Path(root + name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(file.content)
            path.chmod(0o700 if file.executable else 0o600)
        for name, target in sorted(self.links.items()):
            Path(root + target).parent.mkdir(parents=True, exist_ok=True)
            if not os.path.lexists(path := Path(root + name)):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.symlink_to(root + target)


def pickle_for_main_process(value: object, root: str) -> bytes:
    """Pickle a value for the main process, with the user's paths in place of the node's."""
    return _pickled(value, lambda text, _: text.replace(root, ""))


def unpickled(message: bytes) -> Any:
    return _Unpickler(io.BytesIO(message)).load()


def _pickled(value: object, translate: Callable[[str, bool], str]) -> bytes:
    class Translator(pickle.Pickler):
        def persistent_id(self, part: object) -> bytes | None:
            if type(part) is not str and not isinstance(part, Path):
                return None
            is_path = isinstance(part, Path)
            text = translate(str(part), is_path)
            return None if text == str(part) else pickle.dumps(Path(text) if is_path else text)

    Translator(message := io.BytesIO()).dump(value)
    return message.getvalue()


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, translated: bytes) -> Any:
        return pickle.loads(translated)
