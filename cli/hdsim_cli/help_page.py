"""Formats `--help` as plain text in sections. Typer's own formatter imports Markdown, which doubles its time."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

import typer
from typer.core import TyperCommand, TyperGroup

WIDEST = 120  # columns

Function = TypeVar("Function", bound=Callable[..., Any])


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(_spelling(each) for each in self.params if each.param_type_name == "argument")]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        rows = []
        for parameter in self.get_params(ctx):
            usual = f"{parameter.param_type_name.title()}s"
            rows.append((getattr(parameter, "rich_help_panel", None) or usual, _row(parameter)))
        _write_sections(formatter, sorted(rows, key=lambda row: row[0] != "Arguments"))


class Group(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        rows = []
        for name, command in self.commands.items():
            summary = (command.help or "").partition("\n\n")[0]  # whole, where typer would cut it to one line
            rows.append((getattr(command, "rich_help_panel", None) or "Commands", (name, summary)))
        _write_sections(formatter, rows)


class App(typer.Typer):
    """A group of commands, with plain-text help."""

    def __init__(self, help: str, cls: type[Group] = Group) -> None:
        super().__init__(
            cls=cls,
            help=help,
            no_args_is_help=True,
            add_completion=False,
            rich_markup_mode=None,
            pretty_exceptions_enable=False,
            context_settings={"help_option_names": ["-h", "--help"], "max_content_width": WIDEST},
        )

    def command(self, name: str | None = None, **options: Any) -> Callable[[Function], Function]:
        return super().command(name, cls=Command, **options)


def shown_default(parameter: Any) -> str | None:
    if isinstance(parameter.show_default, str):
        return parameter.show_default
    return None if parameter.default is None or parameter.default is False else str(parameter.default)


def _spelling(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return parameter.metavar or parameter.name.upper()
    return f"{', '.join([*parameter.opts, *parameter.secondary_opts])} {parameter.metavar or ''}".rstrip()


def _row(parameter: Any) -> tuple[str, str]:
    default = shown_default(parameter)
    return _spelling(parameter), (parameter.help or "") + ("" if default is None else f" Default: {default}.")


def _write_sections(formatter: Any, rows: list[tuple[str, Any]]) -> None:
    sections = defaultdict(list)
    for heading, row in rows:
        sections[heading].append(row)
    for heading, section in sections.items():
        with formatter.section(heading):
            formatter.write_dl(section)
