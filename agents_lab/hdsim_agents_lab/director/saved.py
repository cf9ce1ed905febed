"""Saves and loads a learnt adversary (a director): its model card, and its weights before and after training."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from hdsim.errors import InputError, require_extra
from hdsim.io.files import replacing, write_json
from hdsim.io.json_input import known_part, read_own_json, validated
from hdsim_agents_lab.director.encounter_templates import EncounterTemplate
from hdsim_sim.settings import EpisodeSettings, Settings

if TYPE_CHECKING:
    from hdsim_agents_lab.director.policy import Director

FORMAT = 1
FILES = CARD_FILE, WEIGHTS_FILE = "director.json", "director.safetensors"
LARGEST_DOCUMENT = 1 << 26  # bytes


def save_tensors(path: Path, parts: Mapping[str, Mapping[str, Any]], notes: dict[str, str] | None = None) -> None:
    from safetensors.torch import save

    flat = {
        f"{part}/{name}": value.detach().cpu().clone() for part, own in parts.items() for name, value in own.items()
    }
    with replacing(path) as scratch:
        scratch.write_bytes(save(flat, notes))


def load_tensors(path: Path) -> tuple[dict[str, dict[str, Any]], dict[str, str]]:
    """Read back the tensors and the notes that `save_tensors` wrote."""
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


class DirectorCard(Settings):
    """The model card: director.json."""

    format: Literal[1] = 1
    model: str | None  # the name of the pretrained model, if any
    method: str
    seed: int
    episodes: int  # simulated to train it, the seed search included
    settings: EpisodeSettings  # those that it was trained with
    routes: str | int
    casts: tuple[EncounterTemplate, ...] = Field(min_length=1)  # the training encounters


def need_lab_extra(user: str, more: Iterable[str] = ()) -> None:
    require_extra(user, "lab", "torch", "transformers", *more)


def save_director(folder: Path, card: DirectorCard, policy: "Director", reference: "Director") -> None:
    save_tensors(folder / WEIGHTS_FILE, {"policy": policy.parameters(), "reference": reference.parameters()})
    write_json(folder / CARD_FILE, card.model_dump(mode="json"))


@dataclass(frozen=True)
class SavedDirector:
    folder: Path
    card: DirectorCard

    @classmethod
    def at(cls, given: str | os.PathLike[str]) -> "SavedDirector":
        path = Path(given).expanduser()
        folder = path.parent if path.name in FILES else path
        for name in FILES:
            if not (folder / name).is_file():
                raise InputError(f"--director '{given}' has no {name}. `hdsim lab train --out DIR` writes a director.")
        content = read_own_json(path := folder / CARD_FILE, LARGEST_DOCUMENT, FORMAT)
        card = validated(DirectorCard, known_part(DirectorCard.model_validate, content)[0], f"'{path}'")
        need_lab_extra("--director", ["peft"] if card.model else [])
        return cls(folder.resolve(), card)

    @cached_property
    def digest(self) -> str:
        weights = (self.folder / WEIGHTS_FILE).read_bytes()
        return hashlib.sha256(self.card.model_dump_json().encode() + weights).hexdigest()

    def load(self) -> tuple["Director", "Director"]:
        """The trained director, and the untrained one that it started as."""
        from hdsim_agents_lab.director.policy import new_director

        path, blank = self.folder / WEIGHTS_FILE, new_director(self.card.model)
        parts, _ = load_tensors(path)
        shapes = {name: value.shape for name, value in blank.parameters().items()}
        for part in ("policy", "reference"):
            own = parts.get(part, {})
            if {name: value.shape for name, value in own.items()} != shapes:
                raise InputError(f"'{path}' does not hold the weights of {self.card.model or 'the small model'}.")
            if not all(value.isfinite().all() for value in own.values()):
                raise InputError(f"'{path}' is damaged: some weights of the {part} are not finite.")
        return blank.copy(parts["policy"]), blank.copy(parts["reference"])
