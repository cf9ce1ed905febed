"""`hdsim replay`: checks that a recorded episode replays identically."""

from pathlib import Path
from typing import Annotated

import typer

from hdsim_cli.options import AsJson, number
from hdsim_cli.output import GATE_FAILED, json_text


def replay(
    episode: Annotated[Path, typer.Argument(metavar="EPISODE_DIR", help="The folder of a recorded episode.")],
    start: Annotated[float, number("from", float, "Resume from a snapshot at this time.", "SECONDS")] = 0.0,
    as_json: AsJson = False,
) -> None:
    """Simulate a recorded episode again, without its stack, and check that it is identical. Exit 1 if not."""
    from hdsim_sim.replay import replay as replay_episode

    result = replay_episode(episode, start)
    if as_json:
        print(json_text(result))
    elif result["identical"]:
        print("The replay is identical to the recording.")
    else:
        print(f"The replay differs from the recording, first at tick {result['first_differing_tick']}.")
        print(result.get("note", "It was recorded by this version of hdsim."), end=" ")
        print("A replay is identical only within one version, on one kind of machine, and with the files unchanged.")
    if not result["identical"]:
        raise typer.Exit(GATE_FAILED)
