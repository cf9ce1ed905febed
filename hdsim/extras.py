"""What to say when something needs one of the package's extras."""

import platform
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

from hdsim.errors import InputError


def require_extra(user: str, extra: str, *modules: str) -> None:
    """Raise unless every one of `modules` is installed. `user` is the command or flag that needs them."""
    if not all(map(find_spec, modules)):
        raise missing_extra(user, extra)


def missing_extra(user: str, extra: str) -> InputError:
    """`extra` may name several, with commas between."""
    command, python = install_command(extra), platform.python_version()
    remedy = f"Run: {command}" if command else f"Its packages are not made for Python {python}."
    return InputError(f"{user} needs the extra hdsim[{extra}]. {remedy}")


def install_command(extra: str) -> str | None:
    """For this very environment, from any folder, however hdsim came into it. None if nothing can be installed.

    It names the extra's packages and never hdsim, since that name on PyPI is not this project's.
    """
    from importlib.metadata import distribution

    from packaging.requirements import Requirement

    installed, packages = distribution("hdsim"), set()
    for requirement in map(Requirement, installed.requires or ()):
        marker, requirement.marker = requirement.marker, None
        if marker and any(marker.evaluate({"extra": name}) for name in extra.split(",")):
            packages.add(str(requirement))
    if not packages and extra in installed.metadata.get_all("Provides-Extra", []):
        return None
    if (installed.read_text("INSTALLER") or "").strip() == "uv":  # its environments have no pip
        installer = ["uv", "pip", "install", "--python", sys.executable]
    else:
        installer = [sys.executable, "-m", "pip", "install"]
    # Only a checkout can have an extra that its installed metadata has not heard of.
    wanted = sorted(packages) or ["--editable", f"{Path(__file__).parents[1]}[{extra}]"]
    return " ".join(map(_quoted, [*installer, *wanted]))


def _quoted(word: str) -> str:
    if sys.platform == "win32":  # whose shell knows only double quotes
        return f'"{word}"' if set(word) & set(" <>,[") else word
    return shlex.quote(word)
