"""Plug-ins: how the layers above the simulator attach to it, through the entry points in pyproject.toml."""

from collections.abc import Sequence
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from hdsim.errors import InputError
from hdsim.jit import Floats
from hdsim_drivers.llm.model import LanguageModel
from hdsim_sim.hooks import Hook
from hdsim_sim.settings import EpisodeSettings

BACKENDS = "hdsim.backends"  # by the value of `--backend`: a `BackendSession` class
STACKS = "hdsim.stacks"  # by the prefix of `--stack`: a class that is a `StackRunner`, made from the settings
HOOKS = "hdsim.hooks"  # by the setting that asks for them: a function with the arguments of `plugin_hooks`
SEARCHES = "hdsim.searches"  # by the value of `--search`: a function that opens a trained search

HOOK_SETTINGS = ("peers", "uncertainty", "monitor")


@cache
def installed(group: str) -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=group)}


def load_plugin(group: str, name: str) -> Any:
    if name not in installed(group):
        raise InputError(f"The plug-in '{name}' of {group} is not registered. Install hdsim again.")
    return installed(group)[name].load()


def plugin_hooks(
    settings: EpisodeSettings, model: LanguageModel | None, features: Sequence[Floats | None]
) -> list[Hook]:
    """Hooks that the settings ask for, or `InputError`. The stack's features are added to `features` at each tick."""
    makers = (load_plugin(HOOKS, name) for name in HOOK_SETTINGS if getattr(settings, name) is not None)
    return [hook for make in dict.fromkeys(makers) for hook in make(settings, model, features)]
