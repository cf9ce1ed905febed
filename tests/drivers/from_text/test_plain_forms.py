"""The stages in plain words: what is written is read back, chatter is passed over, and the patterns allow no misfit."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdsim_drivers.llm.reply_parsing import InvalidReply
from hdsim_drivers.styles.from_text import chat
from hdsim_drivers.styles.from_text.catalogue_author import compose
from hdsim_drivers.styles.from_text.forms import ProgramForm, Repertoire, Statements
from hdsim_drivers.styles.from_text.misperceptions import LABELS
from support.authors import STAGES


@pytest.mark.parametrize("stage", STAGES, ids=lambda stage: stage.purpose)
def test_every_worked_example_is_read_back_and_fits_its_pattern(stage):
    for labels in (*([label] for label in LABELS), ["aggressive", "drunk", "looks_away"], []):
        style = compose("", dict.fromkeys(labels, "very near oncoming buses"), "")
        if stage.concerns(style):
            words = stage.written(style, as_json=False)
            assert stage.form.model_validate(stage.form.read(words)) == stage.form.of(style)
            assert re.fullmatch(stage.form.pattern(style, ()), words)


def test_chatter_and_markdown_are_passed_over():
    said = "Sure!\n\n1. **Tired**: Things sink in late, so Slowest Reaction goes UP.\n- Attention: none\nTired: no"
    assert Statements.model_validate(Statements.read(said)).model_dump(exclude_defaults=True) == {
        "personality": None,
        "physiology": {
            "trait": "fatigued",
            "misperception": "Things sink in late.",
            "measure": "slowest_reaction",
            "change": "up",
        },
        "attention": None,
    }
    said = "Here:\n* Personality: `others speed` = −30% for oncoming buses, size .2; flying 3; size .2\nI hope so."
    assert ProgramForm.read(said)["personality"] == [
        {"kind": "others_speed", "amount": -0.3, "where": ["oncoming"], "who": ["bus"]},
        {"kind": "size", "amount": 0.2, "where": [], "who": []},
    ]


@pytest.mark.parametrize(
    ("stage", "said"),
    [
        (chat.STATEMENTS, "I would rather not."),
        (chat.STATEMENTS, "drunk: The lane swims."),
        (chat.PROGRAM, "personality: drive faster"),
        (chat.REVISION, "It has grown worse."),
    ],
)
def test_words_without_the_content_are_rejected(stage, said):
    with pytest.raises(InvalidReply):
        stage.form.read(said)


@pytest.mark.parametrize("form", [Statements, ProgramForm, Repertoire], ids=["misperceptions", "program", "lapses"])
@settings(max_examples=20, deadline=None, derandomize=True)
@given(data=st.data())
def test_whatever_matches_a_pattern_fits_its_form(form, data):
    pattern = form.pattern(compose("", dict.fromkeys(["aggressive", "drunk", "distracted"], ""), ""), ())
    assert form.model_validate(form.read(data.draw(st.from_regex(pattern, fullmatch=True)))).model_fields_set
