"""`hdsim shim`: prints the adapter that runs a stack under another Python."""

from pathlib import Path
from typing import Annotated

import typer

FILE_NAME = "hdsim_shim.py"


def shim(
    out: Annotated[
        Path | None, typer.Option(metavar="PATH", help=f"Write it to this .py file, or as {FILE_NAME} in this folder.")
    ] = None,
) -> None:
    """Print an adapter file that runs a Python stack through --stack exec:, on Python 3.8 or later without hdsim."""
    from importlib.resources import files

    from hdsim.errors import InputError
    from hdsim.io.files import write_text

    source = (files("hdsim.stack") / "shim.py").read_text(encoding="utf-8")
    if out is None:
        print(source, end="")
        return
    path = out if out.suffix.lower() == ".py" else out / FILE_NAME
    if path.exists() and not path.read_bytes().startswith(source.partition(",")[0].encode()):
        raise InputError(f"--out '{path}' is already there, and is not a shim.")
    write_text(path, source)
    print(path)
