"""Lazy exports: a package's public names are imported on first use, so that importing the package is instant."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_exports(package: str, homes: dict[str, list[str]]) -> Callable[[str], Any]:
    """A module's `__getattr__`. `homes` lists the names to take from each module."""

    def find(name: str) -> Any:
        for home, names in homes.items():
            if name in names:
                return getattr(import_module(home), name)
        raise AttributeError(f"module '{package}' has no attribute '{name}'")

    return find
