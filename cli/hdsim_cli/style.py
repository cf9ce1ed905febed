"""`hdsim style`"""

from pathlib import Path
from typing import Annotated

import typer

from hdsim.errors import InputError
from hdsim_cli.options import AsJson, Llm, Overwrite, shared
from hdsim_cli.output import json_text


def style(
    texts: Annotated[list[str] | None, typer.Argument(help="A driver, in words.", metavar="[TEXT]...")] = None,
    file: Annotated[
        Path | None, typer.Option(help="More descriptions, one a line. They are not trusted.", metavar="FILE")
    ] = None,
    llm: Llm = "library",
    max_calls: Annotated[int | None, shared("llm_max_calls")] = None,
    max_tokens: Annotated[int | None, shared("llm_max_tokens")] = None,
    fallback: Annotated[bool, typer.Option("--llm-fallback", help="Use the library if the model fails.")] = False,
    out: Annotated[
        Path | None,
        typer.Option(help="Save the style, so that --traffic can name it.", metavar="FILE.json"),
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Turn descriptions into drivers, and test-drive them."""
    from hdsim.io.files import refuse_existing, write_json
    from hdsim_drivers.llm.ledger import Ledger
    from hdsim_drivers.styles.from_text.author import DriverDescription
    from hdsim_drivers.styles.style import is_style_file
    from hdsim_sim.console import progress_bar, say
    from hdsim_sim.warm_up import warm_up_aloud
    from hdsim_sim.written_styles.descriptions import read_descriptions
    from hdsim_sim.written_styles.pipeline import checked_brief, open_author, write_styles
    from hdsim_sim.written_styles.summary import sheet

    briefs = [checked_brief(DriverDescription(text)) for text in texts or ()] + (
        read_descriptions(file) if file else []
    )
    if not briefs:
        raise InputError("Give a description, as in: hdsim style 'a tired courier, checking the next address'.")
    for flag, cap in (("--llm-max-calls", max_calls), ("--llm-max-tokens", max_tokens)):
        if cap is not None and cap < 0:
            raise InputError(f"{flag} '{cap}': should be zero or more.")
    if out and len(briefs) > 1:
        raise InputError(f"--out '{out}' holds one style, and there are {len(briefs)} descriptions.")
    if out and (not is_style_file(out.name) or set(",;=") & set(out.name)):
        raise InputError(f"--out '{out}': for a mix to name it, it must end in .json and have none of , ; =")
    if out:
        refuse_existing(out, overwrite)
    author = open_author(llm, Ledger(max_calls, max_tokens))
    warm_up_aloud()
    with progress_bar("{task.completed:.0f}/{task.total:.0f}") as bar:
        task = bar.add_task("Styles", total=len(briefs))
        written, usage, _ = write_styles(briefs, author, fallback, lambda done: bar.update(task, completed=done))
    print(json_text([it.to_json() for it in written]) if as_json else "\n\n".join(map(sheet, written)))
    if author.model:
        say(f"Model: {usage}.")
    elif not all(it.style.claims for it in written):
        say("The library knows only keywords. --llm hf reads other wordings.")
    if refusals := [it.refusal for it in written if it.refusal]:
        raise InputError("\n".join(refusals))
    if out:
        write_json(out, written[0].style.model_dump(mode="json"))
        say(f"Saved. Use it as in: hdsim run --traffic {out}=1,normal=4")
