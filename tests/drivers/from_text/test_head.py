"""The head that plain `hf` ships. Its accuracy is for `hdsim study descriptions`: the encoder is large."""

import numpy as np
import pytest

from hdsim_drivers.styles.from_text.encoder import HEAD_FILE, OUTPUTS, read_labels
from hdsim_drivers.styles.from_text.examples import Labelled
from hdsim_drivers.styles.from_text.opposites import TOPICS, side_meant
from hdsim_validation.fit_style_encoder import bank_digest, fit_weights
from support.models import fetched


def test_the_shipped_head_was_fitted_on_the_present_bank():
    with np.load(HEAD_FILE) as head:
        assert str(head["bank"]) == bank_digest(), "run: python -m hdsim_validation.fit_style_encoder"
        assert head["weights"].shape[1] == len(OUTPUTS)


def test_keywords_sway_only_a_close_call():
    def read(text, odds):
        weights = np.full((1, len(OUTPUTS)), -9.0)
        weights[0, OUTPUTS.index("drunk")] = odds
        return read_labels(text, np.zeros(0), weights, None)

    assert read("tall, and slightly drunk", -1.0) == {"drunk": "and slightly drunk"}
    assert read("not drunk", 1.0) == read("a wine merchant", -3.0) == {}
    assert read("squiffy", 1.0) == {"drunk": "squiffy"}


@pytest.mark.parametrize(
    ("topic", "text", "label"),
    [
        ("pace", "His speedometer reads ten miles an hour too low.", "fast"),
        ("pace", "The dial over-reads.", "slow"),
        ("pace", "He goes faster than he thinks.", "fast"),
        ("pace", "He thinks he goes faster than he does.", "slow"),
        ("headway", "The car ahead looks nearer than it really is.", "hangs_back"),
        ("headway", "She underestimates how close the van is.", "follows_close"),
        ("gaps", "Believes that oncoming cars are much farther off than they are.", "small_gaps"),
        ("gaps", "Buses arrive sooner than she expects.", "underrates_speed"),
        ("gaps", "Overestimates the speed of lorries.", "hesitates"),
        ("clearance", "Thinks the van is narrower than it is.", "close_pass"),
    ],
)
def test_an_explicit_misjudgement_is_read_by_its_grammar(topic, text, label):
    assert side_meant(topic, text, None) == label


def test_other_wordings_are_put_to_the_model():
    sides = [side_meant("side", "In the gutter.", lambda *_, odds=odds: odds) for odds in (3.0, -3.0)]
    assert sides == ["keeps_left", "keeps_right"]


def test_a_head_on_a_small_encoder_reads_new_wordings():
    folder = fetched("google/flan-t5-small")
    from hdsim_drivers.styles.from_text.features import Encoder

    encoder = Encoder(folder)
    texts = {
        ("drunk",): ["He is drunk.", "She drank too much beer.", "Intoxicated on wine.", "Full of alcohol."],
        ("fatigued",): ["He is tired.", "She needs to sleep.", "Exhausted and sleepy.", "Awake all night."],
    }
    examples = [Labelled(text, labels) for labels, own in texts.items() for text in own]
    features = encoder([text for text, _ in examples])
    weights = fit_weights(features, examples)
    for text, label in (("He drank too much brandy.", "drunk"), ("She needs a nap.", "fatigued")):
        assert next(iter(read_labels(text, encoder([text])[0], weights, encoder.odds))) == label
    assert np.allclose(encoder([examples[0].text])[0], features[0], atol=1e-4)  # padding changes nothing
    pace = TOPICS["pace"].conduct
    assert encoder.odds("He drives very fast.", pace) > encoder.odds("He drives very slowly.", pace)
