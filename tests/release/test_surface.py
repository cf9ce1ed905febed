"""The public names, commands and flags, held to the snapshot in surface.txt. docs/python.md has the promise."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

from support import surface
from support.pages import PAGES

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "python.md"


@pytest.fixture(scope="module")
def current():
    return surface.current()


def test_nothing_that_was_promised_is_gone_or_changed(current):
    broken = sorted(surface.stored() - current)
    assert not broken, "Users rely on these, and they are no longer true:\n" + "\n".join(broken)


def test_whatever_is_new_is_in_the_snapshot(current):
    new = sorted(current - surface.stored())
    assert not new, "To promise these for good, run `python tests/support/surface.py`:\n" + "\n".join(new)


def test_a_renamed_field_a_new_default_and_a_new_requirement_each_break_a_fact():
    def facts(parameters):
        scope = {}
        exec(f"def call({parameters}): ...", scope)
        return set(surface.describe("call", scope["call"]))

    promised = facts("a, b=1, *, c=2")
    assert promised < facts("a, b=1, *, d=0, c=2")
    for changed in ("x, b=1, *, c=2", "a, b=2, *, c=2", "a, b=1, *, c=2, d", "a, d=0, b=1, *, c=2", "a, *, b=1, c=2"):
        assert promised - facts(changed), changed


@pytest.mark.parametrize(("package", "name"), [("hdsim_scenarios", "run"), ("hdsim_evaluation", "stress")])
def test_every_flag_is_a_keyword_of_the_python_call(current, package, name):
    keywords = {*inspect.signature(getattr(import_module(package), name)).parameters}
    keywords |= {fact.split()[1] for fact in current if fact.startswith("keyword ")}
    flags = {fact.split()[2][2:].replace("-", "_") for fact in current if fact.startswith(f"hdsim {name} --")}
    assert {flag.removeprefix("no_") for flag in flags} - keywords == {"json"} | ({"explain"} - keywords)
    assert name == "run" or "explain" in keywords  # for a run it is `judge` that takes it


def test_the_manual_lists_every_public_name(current):
    rows = {line.split("`")[1]: line for line in PAGE.read_text("utf-8").splitlines() if line.startswith("| `hdsim")}
    for package in (*surface.PACKAGES, *[surface.LEARNING] * surface.HAS_GYM):
        for name in import_module(package).__all__:
            assert f"`{name}`" in rows[package], f"{package}.{name}"


def test_a_page_that_shows_an_internal_name_says_so():
    inner = re.compile(r"(?:from |import |`)(hdsim(?:_[a-z_]+)?\.[a-z_]+)(?:\.\w| import)")
    for page in (*PAGES, *ROOT.glob("examples/*.py")):
        text = page.read_text("utf-8")
        shown = set(inner.findall(text)) - {surface.LEARNING, surface.SCENIC_MODEL.rpartition(".")[0]}
        assert not shown or re.search(r"\binternal\b", text, re.IGNORECASE), f"{page.name} shows {sorted(shown)}"
