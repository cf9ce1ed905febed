"""Every measured figure names the `make` target that measures it again."""

import re

import pytest

from support.command_lines import dry_run, lines, make, parse
from support.pages import PAGES, ROOT, STUDY_PAGES, links, page_name

TARGETS = re.findall(r"^figure-[\w-]+", make("figures"), re.MULTILINE)
VALIDATION = ROOT / "validation/README.md"
WITHOUT_A_TARGET = ("Measuring again", "Speed")  # of the validation page


def sections(page):
    """The heading and text of each section that has any text."""
    parts = re.split(r"^#{2,3} (.*)", page.read_text("utf-8"), flags=re.MULTILINE)
    return [(heading, text) for heading, text in zip(parts[1::2], parts[2::2], strict=True) if text.strip()]


def has_figures(page, heading):
    return heading not in WITHOUT_A_TARGET if page == VALIDATION else heading.startswith("Results")


def targets_in(text):
    return set(re.findall(r"make (figure-[a-z\d-]+)", text))


RESULTS = {
    f"{page_name(page)}: {heading}": text
    for page in STUDY_PAGES
    for heading, text in sections(page)
    if has_figures(page, heading)
}


@pytest.mark.parametrize("section", RESULTS)
def test_a_section_with_figures_names_its_target(section):
    assert targets_in(RESULTS[section])


def test_the_pages_and_the_makefile_have_the_same_targets():
    assert targets_in(" ".join(RESULTS.values())) == set(TARGETS)
    makefile = (ROOT / "validation/figures.mk").read_text("utf-8")
    assert set(re.findall(r"^figure-[\w-]+", makefile, re.MULTILINE)) == set(TARGETS)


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
