"""`hdsim export`"""

from pathlib import Path
from typing import Annotated

import typer

from hdsim_cli.options import number_parser

FORMAT_HELP = "gif: an animation of one moment. csv: the trajectories. Without it, the suffix of --out decides."
AT_HELP = "The time of the collision, near miss or stretch to animate. Without it: the first collision."


def export(
    episode: Annotated[Path, typer.Argument(metavar="EPISODE_DIR", help="The folder of a recorded episode.")],
    format_name: Annotated[str | None, typer.Option("--format", metavar="FORMAT", help=FORMAT_HELP)] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The file to write. Without it: the episode's name, here.")
    ] = None,
    at: Annotated[
        float | None, typer.Option(metavar="SECONDS", parser=number_parser("--at", float), help=AT_HELP)
    ] = None,
) -> None:
    """Save a recorded episode as an animation or a table."""
    from hdsim_scenarios.export.api import export as export_episode

    print(export_episode(episode, format_name, out, at))
