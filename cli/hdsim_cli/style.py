"""`hdsim style`: writes driver styles from descriptions in words."""

from pathlib import Path
from typing import Annotated

import typer

from hdsim.errors import InputError
from hdsim_cli.options import AsJson, Overwrite, shared
from hdsim_cli.output import json_text


def style(
    texts: Annotated[list[str] | None, typer.Argument(help="A driver, in words.", metavar="[TEXT]...")] = None,
    file: Annotated[
        Path | None, typer.Option(help="More descriptions, one a line, read as untrusted text.", metavar="FILE")
    ] = None,
    llm: Annotated[str, shared("llm")] = "library",
    max_calls: Annotated[int | None, shared("llm_max_calls")] = None,
    max_tokens: Annotated[int | None, shared("llm_max_tokens")] = None,
    fallback: Annotated[bool, typer.Option("--llm-fallback", help="Use keywords if the model fails.")] = False,
    out: Annotated[
        Path | None, typer.Option(help="Save the style, so that --traffic can name it.", metavar="FILE.json")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Turn descriptions in words into driver styles, and test-drive them."""
    from hdsim.io.files import write_json
    from hdsim_sim.console import say
    from hdsim_sim.written_styles.command import sheet, write_described

    written, usage = write_described(texts or (), file, llm, max_calls, max_tokens, fallback, out, overwrite)
    print(json_text([it.to_json() for it in written]) if as_json else "\n\n".join(map(sheet, written)))
    if usage is not None:
        say(f"Model: {usage}.")
    elif not all(it.style.claims for it in written):
        say("The library knows only keywords. --llm hf reads other wordings.")
    if refusals := [it.refusal for it in written if it.refusal]:
        raise InputError("\n".join(refusals))
    if out:
        write_json(out, written[0].style.model_dump(mode="json"))
        say(f"Saved. Use it as in: hdsim run --traffic {out}=1,normal=4")
