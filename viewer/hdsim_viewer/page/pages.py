"""Renders self-contained HTML pages from Jinja templates."""

from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from hdsim.io.files import write_text
from hdsim_viewer.page.facts import margin_figure


def write_page(path: Path, package: str, template: str, context: Mapping[str, Any]) -> None:
    """`template` is in the `templates` folder of `package`, and may use those of this one. All text is escaped."""
    loader = ChoiceLoader([PackageLoader(package), PackageLoader("hdsim_viewer.page")])
    environment = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["words"] = lambda name: str(name).replace("_", " ")
    environment.globals["margin_figure"] = margin_figure
    environment.globals["source"] = lambda name: Markup(loader.get_source(environment, name)[0])  # scripts and styles
    page = environment.get_template(template).render(version=version("hdsim"), **context)
    write_text(path, page.encode(errors="replace").decode())
