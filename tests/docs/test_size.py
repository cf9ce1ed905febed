"""The manual stays short enough to read. The methods and results of studies go beside their code."""

from support.pages import MANUAL, ROOT

MOST_PAGES = 24
MOST_WORDS = 32_000  # as `wc -w README.md docs/*.md` counts them


def test_the_manual_has_few_pages():
    assert len(list((ROOT / "docs").rglob("*.md"))) <= MOST_PAGES


def test_the_manual_has_few_words():
    assert sum(len(page.read_text("utf-8").split()) for page in MANUAL) <= MOST_WORDS
