"""The `openai:` client against a real `transformers serve`, which ignores `response_format` and `logprobs`."""

import pytest

from hdsim_drivers.llm.interface import Message, ModelError, Request
from hdsim_drivers.llm.specs import open_model
from hdsim_drivers.styles.from_text.author import DriverDescription
from hdsim_sim.written_styles.pipeline import open_author, write_styles
from support.models import keep_replies_in, point_at, transformers_serve


@pytest.fixture(scope="module")
def server():
    with transformers_serve() as started:
        yield started


@pytest.fixture
def llm(server, monkeypatch, tmp_path):
    url, spec = server
    keep_replies_in(monkeypatch, tmp_path)
    point_at(monkeypatch, url)
    monkeypatch.setenv("HDSIM_LLM_TIMEOUT", "600")
    return spec


def test_replies_are_counted_and_validated(llm):
    turns = [("user", "Say cat"), ("assistant", "cat"), ("user", "Say pig"), ("assistant", "pig"), ("user", "Say dog")]
    choice = Request([Message(*turn) for turn in turns], options=("dog", "fish"), max_tokens=4)
    hopeless = Request([Message("user", "Hello")], {"type": "object", "required": ["zq9"]}, max_tokens=1)
    model = open_model(llm)
    (chosen,) = model.ask([choice])
    with pytest.raises(ModelError, match="no usable reply"):
        model.ask([hopeless])
    assert (chosen.value, chosen.probabilities) == ("dog", None)
    assert 0 < chosen.completion_tokens <= 4 < chosen.prompt_tokens
    assert model.usage.calls == chosen.calls + 2


def test_the_model_writes_every_stage_of_a_style_and_a_rerun_makes_no_call(llm):
    drivers = [DriverDescription("a tired courier who keeps texting")]
    first = write_styles(drivers, author := open_author(llm))
    ((style, drive, notes),) = first
    stages = ["description", "misperceptions", "program", "revision", "revision", "lapses"]
    assert ([entry["purpose"] for entry in author.model.record], author.model.usage.calls) == (stages, 6)
    assert (style.author, style.traits, drive.faults, notes) == (llm, "fatigued+distracted", None, ())
    assert {claim.layer for claim in drive.claims} == {"physiology", "attention"}
    assert len(style.revisions) == 2 and style.lapses

    again = write_styles(drivers, author := open_author(llm))
    assert (author.model.usage.calls, again) == (0, first)
