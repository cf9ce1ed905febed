"""Every measured figure names the `make` target that measures it again."""

import re

import pytest

from support.command_lines import dry_run, lines, make, parse
from support.pages import PAGES, ROOT, links

TARGETS = re.findall(r"^figure-[\w-]+", make("figures"), re.MULTILINE)
FIGURES = (ROOT / "docs/figures.md").read_text("utf-8")
INTRODUCTION, *SECTIONS = re.split(r"^#{2,3} ", FIGURES, flags=re.MULTILINE)
WITHOUT_A_TARGET = ("Measuring them again", "Speed", "Seen once")


def targets_in(text):
    return set(re.findall(r"make (figure-[a-z\d-]+)", text))


@pytest.mark.parametrize("section", SECTIONS, ids=lambda section: section.partition("\n")[0])
def test_a_section_with_figures_names_its_target(section):
    heading, _, text = section.partition("\n")
    assert targets_in(text) or heading in WITHOUT_A_TARGET or not text.strip()


def test_the_page_and_the_makefile_have_the_same_targets():
    assert targets_in(FIGURES) == set(TARGETS)
    assert set(re.findall(r"^figure-[\w-]+", (ROOT / "docs/figures.mk").read_text("utf-8"), re.MULTILINE)) == set(
        TARGETS
    )


@pytest.mark.parametrize("target", TARGETS)
def test_the_commands_of_a_target_parse(target):
    commands = lines(dry_run(target))
    for line in commands:
        parse(line.arguments)
    assert commands or re.search(r"^\S*(python -m|pytest) ", make("--dry-run", target), re.MULTILINE)


def test_a_target_draws_every_image():
    images = {
        link.rpartition("images/")[2] for page in PAGES for link in links(page) if link.endswith((".gif", ".png"))
    }
    drawn = set(re.findall(r"docs/images/(\w+\.\w+)", make("--dry-run", *TARGETS)))
    assert images == drawn == {path.name for path in (ROOT / "docs/images").glob("*.*")}
