"""The entry point of the `hdsim` command: its subcommands, and how errors become exit codes."""

import signal
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from hdsim.errors import InputError
from hdsim.io.plain_text import plain
from hdsim.process.garbage_collection import tune_garbage_collector
from hdsim.secrets import secrets_in
from hdsim_cli.bench import bench
from hdsim_cli.carla import app as carla_app
from hdsim_cli.compare import compare
from hdsim_cli.estimate import estimate
from hdsim_cli.export import export
from hdsim_cli.follow import follow
from hdsim_cli.generate import generate
from hdsim_cli.help_page import App, Group
from hdsim_cli.lab import app as lab_app
from hdsim_cli.map import app as map_app
from hdsim_cli.options import UnreadableFlag
from hdsim_cli.output import BAD_INPUT, INTERRUPTED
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


class Commands(Group):
    def invoke(self, ctx: Any) -> Any:
        typed = " ".join(ctx.args)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # as after `| head`; typer ends quietly
        except (InputError, UnreadableFlag, OSError) as error:
            secrets = [typed[start:end] for start, end, _ in secrets_in(typed)]  # a message may quote any flag
            print(f"Error: {plain(str(error), secrets)}", file=sys.stderr)
            raise typer.Exit(BAD_INPUT) from None
        except KeyboardInterrupt:
            raise typer.Exit(INTERRUPTED) from None


SECTIONS: dict[str, tuple[Callable[..., None], ...]] = {
    "Testing a stack": (stress, run, estimate, shim),
    "Working with results": (replay, shrink, compare, export, score),
    "Scenarios and drivers": (scenarios, generate, style, follow, calibrate),
    "Measuring the simulator": (bench, realism, study),
}

app = App("Stress-test a self-driving stack among human-like drivers.", Commands)
for section, commands in SECTIONS.items():
    for command in commands:
        app.command(rich_help_panel=section)(command)
for name, group in {"map": map_app, "carla": carla_app, "lab": lab_app}.items():
    app.add_typer(group, name=name, rich_help_panel="Groups of commands")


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
    """The options that go before any command."""


def main() -> None:
    tune_garbage_collector()
    for number in (signal.SIGINT, signal.SIGTERM):  # a cancelled CI job stops as cleanly as Ctrl-C
        signal.signal(number, signal.default_int_handler)
    app(prog_name="hdsim")
