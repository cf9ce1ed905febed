"""Identifies the hdsim installed on a Ray node. Every release must keep `describe_installation` here, to compare."""

import hashlib
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from hdsim.packages import PACKAGES


def describe_installation() -> dict[str, str]:
    """The versions of hdsim, numpy and numba. Two commits may share a version, so the sources are hashed too."""
    sources = hashlib.sha256()
    for spec in filter(None, map(find_spec, PACKAGES)):
        for path in sorted(Path(spec.origin or "").parent.rglob("*.py")):
            sources.update(path.read_bytes().replace(b"\r\n", b"\n"))
    hdsim = f"{version('hdsim')} (sources {sources.hexdigest()[:8]})"
    return {"hdsim": hdsim, "numpy": version("numpy"), "numba": version("numba")}
