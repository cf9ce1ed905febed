"""Renders self-contained HTML pages."""

import shlex
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from hdsim.files import write_text


def write_page(path: Path, package: str, template: str, context: Mapping[str, Any]) -> None:
    """`template` is in the `templates` folder of `package`, and may use those of this one. All text is escaped."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("hdsim_scenarios.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["words"] = lambda name: str(name).replace("_", " ")
    page = environment.get_template(template).render(version=version("hdsim"), **context)
    write_text(path, page.encode(errors="replace").decode())


def replay_command(folder: Path) -> str:
    path = str(folder)
    return shlex.join(["hdsim", "replay", f"./{path}" if path.startswith("-") else path])
