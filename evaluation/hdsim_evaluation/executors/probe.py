"""Finds what a stack imports and reads, by loading it in a process of its own."""

import os
import sys
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from hdsim.errors import InputError
from hdsim.packages import PACKAGES
from hdsim.process.remote import ProcessDied, Remote
from hdsim.stack.host import StackHost
from hdsim.stack.loading import load_factory, split_spec
from hdsim.stack.source_digests import is_the_users


class Dependencies(NamedTuple):
    modules: list[str]  # the user's own source files and packages, and the stack's even if it is installed
    import_folders: list[str]  # the folders that hold those, in the order in which Python looks
    data: list[str]  # files that were opened for reading by a relative path


def probe(spec: str, args: dict[str, Any] | None, timeout: float) -> Dependencies:
    """The dependencies of the stack `spec`. With `args` it is built; without, it is only imported."""
    with closing(Remote(_Probe)) as remote:
        try:
            return remote.call("load", spec, args, timeout=timeout)
        except ProcessDied as death:
            raise InputError(f"Stack '{spec}' cannot be loaded. Its process {death}.") from None


class _Probe:
    def load(self, spec: str, args: dict[str, Any] | None) -> Dependencies:
        before, opened = set(sys.modules), list[str]()

        def note(event: str, details: tuple[Any, ...]) -> None:
            if event == "open" and not isinstance(details[0], int) and details[2] & os.O_ACCMODE == os.O_RDONLY:
                opened.append(os.fsdecode(details[0]))

        sys.addaudithook(note)
        if args is None:
            load_factory(spec)
        else:
            with closing(StackHost()) as host:
                host.load(spec, args)
        own_package = split_spec(spec)[0].partition(".")[0]
        tops = [name for name in list(sys.modules) if "." not in name and name not in (*before, *PACKAGES)]
        places = [place for name in tops for place in _places(name) if name == own_package or is_the_users(place)]
        order = {Path(folder).absolute(): rank for rank, folder in reversed(list(enumerate(sys.path)))}
        folders = sorted({place.parent for place in places}, key=lambda folder: (order.get(folder, len(order)), folder))
        data = [name for name in list(opened) if not Path(name).is_absolute() and Path(name).is_file()]
        return Dependencies([str(place) for place in places], [str(folder) for folder in folders], data)


def _places(name: str) -> list[Path]:
    spec = getattr(sys.modules[name], "__spec__", None)
    found = (spec.submodule_search_locations or [spec.origin] * spec.has_location) if spec else ()
    return [Path(place).absolute() for place in found if Path(place).exists()]
