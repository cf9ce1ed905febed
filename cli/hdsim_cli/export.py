"""`hdsim export`: writes an episode or a campaign as OpenSCENARIO, CSV, GIF or Leaderboard results."""

from pathlib import Path
from typing import Annotated

import typer

from hdsim_cli.options import Overwrite, number

FOLDER_HELP = "The folder of a recorded episode, or of a campaign for --format leaderboard."
FORMAT_HELP = (
    "openscenario: a scenario, with the map beside it. csv: the trajectories. gif: an animation of one moment. "
    "leaderboard: the CARLA Leaderboard's results JSON. Without it, the suffix of --out decides."
)
AT_HELP = "gif: the time of the collision, near miss or stretch to animate. Without it: the first collision."
FREE_HELP = "openscenario: give the stack's vehicle only its start and its route, for another stack to drive."


def export(
    folder: Annotated[Path, typer.Argument(metavar="EPISODE_DIR", help=FOLDER_HELP)],
    format_name: Annotated[str | None, typer.Option("--format", metavar="FORMAT", help=FORMAT_HELP)] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The file to write. Without it: the folder's name, here.")
    ] = None,
    at: Annotated[float | None, number("at", float, AT_HELP, "SECONDS")] = None,
    free_ego: Annotated[bool, typer.Option("--free-ego", help=FREE_HELP)] = False,
    overwrite: Overwrite = False,
) -> None:
    """Save an episode or a campaign in a format that other tools read."""
    from hdsim.errors import InputError
    from hdsim_evaluation.report.leaderboard import export_results, is_campaign
    from hdsim_viewer.export import api

    name = api.choose_format(format_name, out, at, free_ego, api.LEADERBOARD if is_campaign(folder) else "gif")
    if name == api.LEADERBOARD:
        print(export_results(folder, out, overwrite))
    elif is_campaign(folder):
        raise InputError(f"'{folder}' is a campaign, and --format {name} takes one of the folders in its episodes/.")
    else:
        print(api.export(folder, name, out, at, free_ego, overwrite))
