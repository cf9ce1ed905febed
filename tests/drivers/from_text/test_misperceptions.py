"""Keywords, and the programs that are put together from what they find."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdsim_drivers.styles.from_text.catalogue_author import compose, with_revisions
from hdsim_drivers.styles.from_text.examples import bank, similar_styles
from hdsim_drivers.styles.from_text.keywords import read_keywords
from hdsim_drivers.styles.from_text.misperceptions import CATALOGUE, LABELS, OPPOSITES
from hdsim_drivers.styles.library import STYLES, library_program
from hdsim_drivers.styles.style import Style
from hdsim_sim.written_styles.validation import drive_style
from hdsim_validation.studies.drivers.descriptions import labelled_set


def read(text):
    return compose(text, read_keywords(text), "library")


@pytest.mark.parametrize(
    ("text", "traits"),
    [
        ("a courier at the end of a double shift, checking the next address", "fatigued+distracted"),
        ("DRUNK and Reckless", "aggressive+drunk"),
        ("not drunk, just tired", "fatigued"),
        ("She isn’t sober", "drunk"),
        ("never texts and is not aggressive", "normal"),
        ("can't stop yawning", "fatigued"),
        ("hasn't slept for days", "fatigued"),
        ("not paying attention", "distracted"),
        ("a gardener in Birmingham", "normal"),
    ],
)
def test_keywords_mind_negation(text, traits):
    assert read(text).traits == traits


@pytest.mark.parametrize("style", STYLES)
def test_the_name_of_a_style_gives_the_librarys_program(style):
    assert read(style).program == library_program(style)


def test_intensity_words_scale_only_their_own_clause():
    def sizes(text):
        program = read(text).program
        return program.personality[0].amount, next(edit.amount for edit in program.physiology if edit.kind == "delay")

    assert sizes("aggressive and tired") == (0.35, 0.7)
    assert sizes("slightly aggressive and extremely tired") == (0.21, 0.945)


def test_edits_are_limited_to_whom_and_where_the_text_names():
    style = read("underestimates the speed of oncoming motorbikes")
    (edit,), (claim,) = style.program.personality, style.claims
    assert (edit.kind, edit.who, edit.where) == ("others_speed", ("motorcycle",), ("oncoming",))
    assert edit.amount < 0
    assert (claim.measure, claim.change, claim.who) == ("turning_margin", "down", "motorcycle")
    assert style.traits == "normal"


@pytest.mark.parametrize("label", LABELS)
def test_every_entry_does_what_it_claims(label):
    drive = drive_style(with_revisions(compose("", {label: ""}, "library")))
    assert drive.claims
    assert drive.faults is None


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from(LABELS), unique=True), st.sampled_from(["", "very", "a bit", "oncoming buses and bikes"])
)
def test_any_labels_make_a_valid_style(labels, clause):
    style = with_revisions(compose(clause, dict.fromkeys(labels, clause), "library"))
    assert Style.model_validate_json(style.model_dump_json()) == style
    assert {claim.layer for claim in style.claims} == set(style.misperceptions)


def test_retrieval_puts_the_nearest_example_last():
    examples = similar_styles("blinded by the glare of the sun", 3, lambda style: True)
    assert CATALOGUE["dazzled"].prose in examples[-1].description
    assert len({example.description for example in examples}) == 3


def test_the_bank_is_sound_and_holds_no_held_out_description():
    texts = [text.lower() for text, _ in bank()]
    assert len(set(texts)) == len(texts)
    assert {label for _, labels in bank() for label in labels} == set(LABELS)
    assert not any(set(pair) <= set(labels) for _, labels in bank() for pair in OPPOSITES)
    held_out = [text.lower() for name in ("held_out", "beyond") for text, _ in labelled_set(name)]
    assert len(held_out) > 130
    assert not set(held_out) & set(texts)
