"""Everything that a release promises to keep, as one fact a line.

`python tests/support/surface.py` adds new facts to the snapshot. It drops none, unless it is given --anew.
"""

import dataclasses
import inspect
import re
import sys
from functools import cached_property
from importlib import import_module
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

import typer

SNAPSHOT = Path(__file__).parents[1] / "release" / "surface.txt"
PACKAGES = ("hdsim", "hdsim_drivers", "hdsim_scenarios", "hdsim_evaluation", "hdsim_agents_lab", "hdsim_cli")
LEARNING, SCENIC_MODEL = "hdsim_scenarios.learning", "hdsim_scenarios.scenic.model"
# Users read these and never make one, so their constructors are not promised.
HANDED_OUT = ("Observation", "ResetInfo", "Situation", "Offer", "Feedback", "RunResult", "StressResult", "Judgement")
HAS_GYM = bool(find_spec("gymnasium") and find_spec("pettingzoo"))


def current():
    facts = {*command_line(), *keywords(), *built_in_names(), *scenic_model(), *(environments() if HAS_GYM else ())}
    for package in (*PACKAGES, *[LEARNING] * HAS_GYM):
        module = import_module(package)
        for name in module.__all__:
            facts.update(describe(f"{package}.{name}", getattr(module, name)))
    return facts


def stored():
    return {line for line in SNAPSHOT.read_text("utf-8").splitlines() if HAS_GYM or not line.startswith(LEARNING)}


def command_line(command=None, words="hdsim"):
    from hdsim_cli.help_page import shown_default
    from hdsim_cli.main import app

    command = command or typer.main.get_command(app)
    yield words
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for number, argument in enumerate(arguments, 1):
        yield f"{words}: argument {number}" + ", repeatable" * (argument.nargs == -1)
    needed = [f"argument {number}" for number, each in enumerate(arguments, 1) if each.required]
    for option in (each for each in command.params if each not in arguments):
        needed += option.opts * option.required
        default = shown_default(option)
        value = "" if option.is_flag else " VALUE" + "..." * option.multiple
        for flag in (*option.opts, *option.secondary_opts):
            yield f"{words} {flag}{value}" + ("" if default is None or flag not in option.opts else f" = {default}")
    yield f"{words}: needs {', '.join(needed) or 'nothing'}"
    for name, inner in getattr(command, "commands", {}).items():
        yield from command_line(inner, f"{words} {name}")


def keywords():
    """Those that `run`, `stress` and the others take as `**flags`."""
    from hdsim_sim.flags import flag_values
    from hdsim_sim.plugins import BACKENDS, installed
    from hdsim_sim.settings import EMBEDDED, EpisodeSettings

    for name, default in flag_values(EpisodeSettings()).items():
        yield f"keyword {name} = {default!r}"
    yield from (f"keyword backend takes {choice!r}" for choice in (EMBEDDED, *installed(BACKENDS)))
    for name, field in EpisodeSettings.model_fields.items():
        if get_origin(field.annotation) is Literal:
            yield from (f"keyword {name} takes {choice!r}" for choice in get_args(field.annotation))


def built_in_names():
    from hdsim.roads.builtin import BUILTIN_NAMES
    from hdsim_drivers.stacks.builtin import BUILTIN_STACKS
    from hdsim_drivers.styles.library import STYLES
    from hdsim_drivers.styles.mix import NAMED_TRAFFIC
    from hdsim_scenarios.catalogue import entries

    kinds = {"map": BUILTIN_NAMES, "stack": BUILTIN_STACKS, "traffic": [*STYLES, *NAMED_TRAFFIC], "scenario": entries()}
    return [f"built-in {kind} {name}" for kind, names in kinds.items() for name in names]


def scenic_model():
    """Read as text, since importing it takes a Scenic program."""
    package, _, model = SCENIC_MODEL.rpartition(".")
    text = "".join((files(package) / f"{name}.scenic").read_text("utf-8") for name in (model, "behaviors"))
    for pattern in (r"^class \w+", r"^param \w+ = [^#\n]*[^#\s]", r"^behavior [A-Z].*\)"):
        yield from (f"{SCENIC_MODEL}: {found}" for found in re.findall(pattern, text, re.MULTILINE))


def environments():
    import gymnasium

    learning = import_module(LEARNING)
    yield from (f"{LEARNING}: Gymnasium id {name}" for name in gymnasium.registry if name.startswith("hdsim/"))
    yield from (f"{LEARNING}.FEATURES[{number}] = {name}" for number, name in enumerate(learning.FEATURES))


def describe(path, thing, within=()):
    """A name, and all that can be reached from it. What is reached goes by its path, so its class is free to move."""
    yield path + (f" = {thing!r}" if isinstance(thing, str) else "")
    if inspect.isfunction(thing):
        yield from _parameters(path, thing)
        for name, hint in get_type_hints(thing).items():
            yield from _reached(f"{path}({name})" if name != "return" else f"{path}()", hint, within)
    elif inspect.isclass(thing):
        if issubclass(thing, Exception):
            yield f"{path} is a {thing.__base__.__name__}"
        else:
            yield from () if thing.__name__ in HANDED_OUT else _parameters(path, thing)
            yield from _members(path, thing, within)


def _members(path, kind, within):
    within = (*within, kind)
    if dataclasses.is_dataclass(kind) or issubclass(kind, tuple):
        for name, hint in get_type_hints(kind).items():
            if not name.startswith("_"):
                yield f"{path}.{name}"
                yield from _reached(f"{path}.{name}", hint, within)
    for name, member in vars(kind).items():
        if inspect.isfunction(member) and (not name.startswith("_") or name == "__enter__"):
            yield from describe(f"{path}.{name}", member, within)
        elif isinstance(member, property | cached_property) and not name.startswith("_"):
            yield f"{path}.{name}"
            getter = member.fget if isinstance(member, property) else member.func
            yield from _reached(f"{path}.{name}", get_type_hints(getter).get("return"), within)


def _reached(path, hint, within):
    for inner in hint if isinstance(hint, list) else get_args(hint):
        yield from _reached(path, inner, within)
    is_ours = get_origin(hint) is None and inspect.isclass(hint) and hint.__module__.startswith("hdsim")
    if is_ours and hint not in within:
        home = import_module(hint.__module__.partition(".")[0])
        if hint.__name__ in home.__all__ and getattr(home, hint.__name__) is hint:
            yield f"{path} holds {home.__name__}.{hint.__name__}"
        else:
            yield from _members(path, hint, within)


def _parameters(path, function):
    """Whatever is required stands in one line, so that requiring more is a change and not an addition."""
    parameters = [each for name, each in inspect.signature(function).parameters.items() if name != "self"]
    needed = []
    for number, each in enumerate(parameters, 1):
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        place = f", number {number}" if each.kind == each.POSITIONAL_OR_KEYWORD else ""
        needed += [each.name] * (each.default is each.empty and not stars)
        yield f"{path}({stars}{each.name}{'' if each.default is each.empty else f' = {each.default!r}'}){place}"
    yield f"{path}: needs {', '.join(needed) or 'nothing'}"


if __name__ == "__main__":
    if not HAS_GYM:
        sys.exit("The snapshot covers the gym extra too. Install it first.")
    now, before = current(), set() if sys.argv[1:] == ["--anew"] else stored()
    SNAPSHOT.write_text("".join(f"{fact}\n" for fact in sorted(now | before)), "utf-8")
    print(f"Added: {len(now - before)}.", *(f"No longer true: {fact}" for fact in sorted(before - now)), sep="\n")
    sys.exit(bool(before - now))
