"""The `hf:` client, which loads a Hugging Face model into this process on first use."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from hdsim.errors import InputError, missing_extra
from hdsim_drivers.llm.interface import Completion, ModelError, Prompt

if TYPE_CHECKING:
    from hdsim_drivers.llm.local.decoding import Decoder


class LocalClient:
    constrains = True
    batch_size = 8

    def __init__(self, name: str) -> None:
        folder = Path(name).expanduser()
        self._spec = self.identity = f"hf:{name}"
        self._source = name
        if folder.is_dir():
            # A model that is trained again into the same folder must not meet the old one's replies.
            files = [(file.name, file.stat()) for file in sorted(folder.iterdir()) if file.is_file()]
            self._source = str(folder.resolve())
            self.identity = f"hf:{self._source} {[(file, stat.st_size, stat.st_mtime_ns) for file, stat in files]}"
        elif name.startswith((".", "~")) or folder.is_absolute():
            raise InputError(f"--llm '{self._spec}': there is no such folder.")

    @cached_property
    def _decoder(self) -> "Decoder":
        try:
            from hdsim_drivers.llm.local.decoding import Decoder
        except ModuleNotFoundError:
            raise missing_extra(f"--llm '{self._spec}'", "lab") from None
        try:
            return Decoder(self._source)
        except Exception as error:  # the hub, safetensors and tokenizers each have errors of their own
            raise ModelError(f"--llm '{self._spec}' cannot be loaded: {_first_line(error)}") from error

    def complete(self, prompts: Sequence[Prompt]) -> Iterator[tuple[int, Completion]]:
        decoder = self._decoder
        try:
            yield from decoder.complete(prompts)
        except (RuntimeError, ValueError, MemoryError) as error:
            raise ModelError(f"--llm '{self._spec}' failed: {_first_line(error)}") from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__
