"""Loads Scenic's road network for any map that hdsim takes, with no cache file beside the map."""

import hashlib
import os
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scenic.domains.driving.roads import Network, NetworkElement
from scenic.formats.opendrive.xodr_parser import OpenDriveWarning

from hdsim.errors import InputError
from hdsim.io.xml_input import without_prolog
from hdsim.roads.builtin import is_builtin
from hdsim.roads.load import map_text
from hdsim_sim.console import say

_from_file = Network.fromFile
_networks: dict[tuple[str, str], Any] = {}  # by the map's digest and the options


def map_source(given: str | os.PathLike[str]) -> str:
    """What `--map` takes, for Scenic's parameter `map`, which may leave out the suffix or name the cache."""
    path = Path(given)
    if isinstance(given, str) and is_builtin(given):
        return given
    if path.suffix in ("", Network.pickledExt) and path.with_suffix(".xodr").is_file():
        return str(path.with_suffix(".xodr"))
    return os.fspath(given)


@contextmanager
def own_map_loading() -> Iterator[None]:
    """Make Scenic load maps through hdsim: its driving model would write a cache beside the map on import."""
    before, Network.fromFile = vars(Network)["fromFile"], staticmethod(_network)
    try:
        yield
    finally:
        Network.fromFile = before


def _network(given: str | os.PathLike[str], **options: Any) -> Any:
    source = map_source(given)
    text = map_text(source)[1]
    key = hashlib.sha256(text.encode()).hexdigest(), repr(sorted(options.items()))
    if key not in _networks:
        with warnings.catch_warnings(), _lenient_outlines(source):
            warnings.simplefilter("ignore", OpenDriveWarning)
            _networks[key] = _parse(source, text, {"writeCache": False, **options})
    return _networks[key]


@contextmanager
def _lenient_outlines(source: str) -> Iterator[None]:
    """Tolerate a lane's edge that strays from its polygon. Scenic would refuse the map, yet only sampling uses it."""
    contains, strays = NetworkElement.containsRegion, set()

    def accept(element: Any, region: Any, tolerance: float = 0.0) -> bool:
        if not contains(element, region, tolerance):
            strays.add(element.uid)
        return True

    NetworkElement.containsRegion = accept
    try:
        yield
    finally:
        del NetworkElement.containsRegion  # it is inherited
    if strays:
        say(f"Note: Scenic's outlines of {len(strays)} parts of '{source}' are inexact, such as {min(strays)}.")


def _parse(source: str, text: str, options: dict[str, Any]) -> Any:
    has_cache = options["writeCache"] or Path(source).with_suffix(Network.pickledExt).exists()
    try:
        if has_cache and not is_builtin(source):
            return _from_file(source, **options)
        with tempfile.TemporaryDirectory() as folder:
            (copy := Path(folder, "map.xodr")).write_text(without_prolog(text), encoding="utf-8")
            return _from_file(copy, **options)
    except Exception as error:  # its parser fails in many ways, most of them bare assertions
        cause = f"{type(error).__name__}: {error}".rstrip(": ")
        raise InputError(f"Scenic's own OpenDRIVE reader fails on the map '{source}' ({cause}).") from error
