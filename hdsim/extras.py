"""The error for a feature whose optional dependencies (one of the package's extras) are not installed."""

from importlib.util import find_spec

from hdsim.errors import InputError


def require_extra(user: str, extra: str, *modules: str) -> None:
    """Raise unless every one of `modules` is installed. `user` is the command or flag that needs them."""
    if not all(map(find_spec, modules)):
        raise missing_extra(user, extra)


def missing_extra(user: str, extra: str) -> InputError:
    """The command names the source folder and not `hdsim`, since that name on PyPI is not this project's."""
    return InputError(f"""{user} needs the extra hdsim[{extra}]. Run: pip install ".[{extra}]" in hdsim's checkout.""")
