"""The `hdsim` command, and what its exit codes mean."""

import signal
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from hdsim.errors import InputError
from hdsim.start_up import ease_collection
from hdsim_cli.bench import bench
from hdsim_cli.carla import app as carla_app
from hdsim_cli.compare import compare
from hdsim_cli.estimate import estimate
from hdsim_cli.export import export
from hdsim_cli.follow import follow
from hdsim_cli.generate import generate
from hdsim_cli.lab import app as lab_app
from hdsim_cli.map import app as map_app
from hdsim_cli.options import UnreadableFlag
from hdsim_cli.realism import calibrate, realism
from hdsim_cli.replay import replay
from hdsim_cli.run import run
from hdsim_cli.scenarios import scenarios
from hdsim_cli.score import score
from hdsim_cli.shim import shim
from hdsim_cli.shrink import shrink
from hdsim_cli.stress import stress
from hdsim_cli.study import study
from hdsim_cli.style import style

BAD_INPUT, INTERRUPTED = 2, 130


class Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # as after `| head`; typer ends quietly
        except (InputError, UnreadableFlag, OSError) as error:
            print(f"Error: {error}", file=sys.stderr)
            raise typer.Exit(BAD_INPUT) from None
        except KeyboardInterrupt:
            raise typer.Exit(INTERRUPTED) from None


app = typer.Typer(
    cls=Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
FOR_TESTING = (stress, run, estimate, scenarios, generate, style, replay, shrink, export, compare, score)
for command in (*FOR_TESTING, follow, calibrate, realism, shim, study, bench):
    app.command()(command)
app.add_typer(map_app, name="map")
app.add_typer(carla_app, name="carla")
app.add_typer(lab_app, name="lab")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"hdsim {version('hdsim')}")
        raise typer.Exit


@app.callback()
def hdsim(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Stress-test a self-driving stack among human-like drivers."""


def main() -> None:
    ease_collection()
    for number in (signal.SIGINT, signal.SIGTERM):  # a cancelled CI job stops as cleanly as Ctrl-C
        signal.signal(number, signal.default_int_handler)
    app(prog_name="hdsim")
