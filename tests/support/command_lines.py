"""The `hdsim` commands in a shell script, and reading them with the real command line's parser."""

import os
import re
import shlex
import subprocess
from functools import cache
from typing import NamedTuple

import typer

from hdsim_cli.main import app
from hdsim_validation.bench.api import PARTS
from hdsim_validation.studies.registry import STUDIES
from support.pages import ROOT

ENDS = (">", "|", "||", "&", "&&", ";")


class Line(NamedTuple):
    text: str
    words: list[str]
    exit_code: int  # 0, unless the line's comment says "exits with N"

    @property
    def arguments(self):
        """Those of `hdsim`, or None for another program."""
        words = list(self.words)
        while words and re.match(r"[A-Z_]+=", words[0]):
            del words[0]
        if words[:2] == ["docker", "compose"] and "run" in words:  # a service's entry point is hdsim
            service = next(number for number, word in enumerate(words) if word.startswith("hdsim"))
            return words[service + 1 :] or None
        if not words or words[0].rpartition("/")[2] != "hdsim":
            return None
        return words[1 : next((number for number, word in enumerate(words) if word in ENDS), None)]


def lines(script):
    """A line of `make` stands for the `hdsim` commands that its target would run."""
    found = []
    for text in script.replace("\\\n", " ").splitlines():
        words, stated = shlex.split(text, comments=True), re.search(r"#.*exits with (\d+)", text)
        if words[:1] == ["make"]:
            found += [line for line in lines(dry_run(*words[1:])) if line.arguments]
        elif words:
            found.append(Line(text, words, int(stated[1]) if stated else 0))
    return found


def make(*arguments):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}
    done = subprocess.run(["make", "--no-print-directory", *arguments], cwd=ROOT, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def dry_run(*arguments):
    recipe = make("--dry-run", *arguments).replace("\\\n", " ")
    return "\n".join(re.findall(r"\S*bin/hdsim .*", recipe))


@cache
def root_command():
    return typer.main.get_command(app)


def resolve(arguments):
    """The command that the first words name, and the words that are left."""
    command, rest = root_command(), list(arguments)
    while hasattr(command, "commands") and rest and not rest[0].startswith("-"):
        assert rest[0] in command.commands, f"hdsim {shlex.join(arguments)}: there is no command '{rest[0]}'"
        command = command.commands[rest.pop(0)]
    return command, rest


def flags_of(command):
    own = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
    return {flag for flag in own if flag.startswith("-")} | {"--help"}


def all_flags(command=None):
    command = command or root_command()
    return flags_of(command).union(*map(all_flags, getattr(command, "commands", {}).values()))


def parse(arguments):
    """Raises for an unknown command, flag, study or part, a value of the wrong type, or a wrong count of arguments."""
    command, rest = resolve(arguments)
    if rest in (["--help"], ["--version"]):
        return
    values = command.make_context("hdsim", list(rest)).params
    if command.name == "study":
        special = {f"--{flag}" for study in STUDIES.values() for flag in study.flags}
        assert special & set(rest) <= {f"--{flag}" for flag in STUDIES[values["name"]].flags}
    if command.name == "bench":
        assert set(values["names"] or ()) <= set(PARTS)
