"""The Markdown pages, as their blocks, code spans, links and headings. docs/architecture.md explains the marks."""

import re
import shlex
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
STUDY_PAGES = [ROOT / "validation/README.md", *sorted((ROOT / "agents_lab").rglob("README.md"))]  # beside their code
PAGES = [*MANUAL, *STUDY_PAGES, ROOT / "CHANGELOG.md"]


class Block(NamedTuple):
    where: str  # page and line
    language: str
    marks: dict[str, str]  # the words after the language, such as needs=carla
    text: str


def page_name(page):
    return page.relative_to(ROOT).as_posix()


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))


def blocks(page):
    found = []
    for token in tokens(page):
        if token.type in ("fence", "code_block"):
            language, *marks = shlex.split(token.info) or [""]
            where = f"{page_name(page)}:{token.map[0] + 1}"
            found.append(Block(where, language, dict(mark.partition("=")[::2] for mark in marks), token.content))
    return found


def _inline(page):
    return [child for token in tokens(page) for child in token.children or ()]


def code_spans(page):
    return [each.content for each in _inline(page) if each.type == "code_inline"]


def links(page):
    return [
        each.attrs.get("href") or each.attrs["src"] for each in _inline(page) if each.type in ("link_open", "image")
    ]


def anchors(page):
    """As GitHub makes them from the headings."""
    found = []
    for opening, inline in pairwise(tokens(page)):
        if opening.type == "heading_open":
            words = "".join(child.content for child in inline.children)
            found.append(re.sub(r"[^\w\- ]", "", words.lower()).replace(" ", "-"))
    return found
