"""`hdsim replay`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from hdsim_cli.options import AsJson, number_parser


def replay(
    episode: Annotated[Path, typer.Argument(metavar="EPISODE_DIR", help="The folder of a recorded episode.")],
    start: Annotated[
        float,
        typer.Option(
            "--from", metavar="SECONDS", parser=number_parser("--from", float), help="Resume from a snapshot here."
        ),
    ] = 0.0,
    as_json: AsJson = False,
) -> None:
    """Simulate a recorded episode again, without its stack, and check that it is identical. Exit 1 if not."""
    from hdsim_scenarios.replay import replay as replay_episode

    result = replay_episode(episode, start)
    if as_json:
        print(json.dumps(result, indent=1))
    elif result["identical"]:
        print("The replay is identical to the recording.")
    else:
        print(f"The replay differs from the recording, first at tick {result['first_differing_tick']}.")
    if not result["identical"]:
        raise typer.Exit(1)
