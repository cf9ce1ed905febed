"""The `openai:` client against a real `transformers serve`, which ignores `response_format` and `logprobs`."""

import pytest

from hdsim.models.errors import ModelError
from hdsim.models.request import Message, Request
from hdsim.models.specs import open_model
from support.models import keep_replies_in, point_at, transformers_serve


def test_a_real_server_is_asked_validated_and_then_not_needed(monkeypatch, tmp_path):
    keep_replies_in(monkeypatch, tmp_path)
    capital = Request([Message("user", "What is the capital of France?")], max_tokens=12)
    turns = [("user", "Say cat"), ("assistant", "cat"), ("user", "Say pig"), ("assistant", "pig"), ("user", "Say dog")]
    choice = Request([Message(*turn) for turn in turns], options=("dog", "fish"), max_tokens=4)
    hopeless = Request(capital.messages, {"type": "object", "required": ["zq9"]}, max_tokens=2)
    with transformers_serve() as (url, spec):
        point_at(monkeypatch, url)
        monkeypatch.setenv("HDSIM_LLM_TIMEOUT", "600")
        model = open_model(spec)
        said, chosen = model.ask([capital, choice])
        with pytest.raises(ModelError, match="no usable reply"):
            model.ask([hopeless])
    assert "Paris" in said.value and 0 < said.completion_tokens <= 12 < said.prompt_tokens
    assert (chosen.value, chosen.probabilities) == ("dog", None)
    assert model.usage.calls == said.calls + chosen.calls + 2

    again = open_model(spec)
    assert [reply.value for reply in again.ask([capital, choice])] == [said.value, "dog"]
    assert again.usage == (0, 0, 0, 2)
