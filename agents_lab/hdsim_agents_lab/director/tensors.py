"""Named groups of tensors in one safetensors file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hdsim.errors import InputError
from hdsim.io.files import replacing


def save_tensors(path: Path, parts: Mapping[str, Mapping[str, Any]], notes: dict[str, str] | None = None) -> None:
    from safetensors.torch import save

    flat = {
        f"{part}/{name}": value.detach().cpu().clone() for part, own in parts.items() for name, value in own.items()
    }
    with replacing(path) as scratch:
        scratch.write_bytes(save(flat, notes))


def load_tensors(path: Path) -> tuple[dict[str, dict[str, Any]], dict[str, str]]:
    """What `save_tensors` was given."""
    from safetensors import SafetensorError, safe_open

    parts: dict[str, dict[str, Any]] = {}
    try:
        with safe_open(path, "pt") as file:
            for key in list(file.keys()):
                part, _, name = key.partition("/")
                parts.setdefault(part, {})[name] = file.get_tensor(key)
            return parts, file.metadata() or {}
    except (OSError, SafetensorError) as error:
        raise InputError(f"'{path}' cannot be read: {error}") from None
