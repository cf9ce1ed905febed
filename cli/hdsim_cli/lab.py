"""`hdsim lab`"""

import json
from typing import Annotated, Any

import typer

from hdsim_cli.follow import Seed
from hdsim_cli.options import AsJson, number_parser

app = typer.Typer(no_args_is_help=True, help="Research on the drivers as agents.")


def _count(flag: str, help_text: str) -> Any:
    return typer.Option(help=help_text, metavar="N", parser=number_parser(flag, int))


@app.command()
def inject(
    llm: Annotated[str, typer.Option(help="hf, hf:NAME_OR_FOLDER or openai:MODEL.", metavar="MODEL")] = "hf",
    quick: Annotated[bool, typer.Option("--quick", help="One seed, for a first look.")] = False,
    seed: Seed = 0,
    seeds: Annotated[int | None, _count("--seeds", "Seeds, each with two situations. Without it: 8.")] = None,
    llm_max_calls: Annotated[int | None, _count("--llm-max-calls", "Stop rather than make more calls.")] = None,
    llm_max_tokens: Annotated[int | None, _count("--llm-max-tokens", "Stop rather than use more tokens.")] = None,
    out: Annotated[
        str | None, typer.Option(help="The folder for results. Without it: a new one under results/.", metavar="DIR")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace results that are already there.")] = False,
    as_json: AsJson = False,
) -> None:
    """Measure how often instructions planted on a sign change a model's driving choice, with and without FATH.

    The same command resumes a study that was stopped.
    """
    from hdsim_agents_lab.inject.study import inject as run_study

    result = run_study(
        llm=llm,
        quick=quick,
        seed=seed,
        seeds=seeds,
        llm_max_calls=llm_max_calls,
        llm_max_tokens=llm_max_tokens,
        out=out,
        overwrite=overwrite,
    )
    print(json.dumps(result.document, indent=1) if as_json else f"{result}\n\nReport: {result.report}")
