"""Validation, the cache and the ledger, whatever the client."""

import json
import subprocess
import sys
from dataclasses import replace
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from hdsim.errors import InputError
from hdsim_drivers.llm.cache import ReplyCache
from hdsim_drivers.llm.interface import CapReached, Completion, Draw, Message, ModelError, PlainTextForm, Request
from hdsim_drivers.llm.ledger import Ledger
from hdsim_drivers.llm.model import LanguageModel
from hdsim_drivers.llm.reply_parsing import InvalidReply
from hdsim_drivers.llm.specs import open_model
from support.models import ScriptedClient

ASK = Request([Message("user", "Well?")], max_tokens=10)


def asking(number):
    return [replace(ASK, messages=[Message("user", f"Question {index}")]) for index in range(number)]


def counting(folder=None, ledger=None, start=0):
    """A model that never says the same twice."""
    numbers = count(start)
    return LanguageModel(
        "scripted", ScriptedClient(lambda prompt: str(next(numbers))), ledger, folder and ReplyCache(folder)
    )


def test_every_part_of_a_request_is_in_its_key(tmp_path):
    sampled = replace(ASK, temperature=1.0, draw=Draw(0, 0, 0))
    requests = [ASK, *asking(1), replace(ASK, max_tokens=11), replace(ASK, schema={"type": "integer"}), sampled]
    requests += [replace(sampled, draw=draw) for draw in (Draw(1, 0, 0), Draw(0, 1, 0), Draw(0, 0, 1))]
    first = [reply.text for reply in counting(tmp_path).ask(requests)]
    assert len(set(first)) == len(requests)

    rerun = counting(tmp_path, start=100)
    assert [reply.text for reply in rerun.ask(requests)] == first
    assert rerun.ask([replace(ASK, draw=Draw(5, 5, 5), purpose="other")])[0].text == first[0]
    assert rerun.usage == (0, 0, 0, len(requests) + 1)
    assert [entry["reply"]["text"] for entry in json.loads(json.dumps(rerun.record))] == [*first, first[0]]


def test_words_that_run_on_lose_their_last_line_and_get_no_more_room():
    def numbers(text):
        if not text[0].isdigit():
            raise InvalidReply("it is no number")
        return [float(line) for line in text.splitlines()]

    texts, prompts = iter(["Well, well,", "1.5\n2.5\n3."]), []

    class Rambling(ScriptedClient):
        def complete(self, batch):
            prompts.extend(batch)
            yield 0, Completion(next(texts), 10, 10, cut_off=True)

    request = replace(ASK, schema={"type": "array"}, words=PlainTextForm(numbers, "[0-9.]+"))
    assert LanguageModel("scripted", Rambling(None)).ask([request])[0].value == [1.5, 2.5]
    assert [prompt.max_tokens for prompt in prompts] == [10, 10]
    assert "it is no number" in prompts[1].messages[-1].content


@pytest.mark.parametrize(("stop", "counted"), [(KeyboardInterrupt, 2), (ModelError, 0)])
def test_calls_under_way_stay_counted_after_an_interruption_but_not_after_a_failure(stop, counted):
    def answer(prompt):
        raise stop("stopped")

    model = LanguageModel("scripted", ScriptedClient(answer))
    with pytest.raises(stop):
        model.ask(asking(2))
    assert model.ledger.total.calls == counted


def test_requests_are_batched_and_equal_ones_asked_once():
    client = ScriptedClient(lambda prompt: prompt.messages[-1].content)
    replies = LanguageModel("scripted", client).ask(asking(6) + asking(2))
    assert [reply.value[-1] for reply in replies] == list("01234501")
    assert [len(batch) for batch in client.batches] == [4, 2]


@pytest.mark.parametrize("damage", [b"", b"{", b"[]", b'{"format": 1}', b'{"format": 1, "text": ""}', b"\xff\xfe"])
def test_a_damaged_entry_costs_one_call(tmp_path, damage):
    model = counting(tmp_path)
    model.ask([ASK])
    next(tmp_path.rglob("*.json")).write_bytes(damage)
    assert [model.ask([ASK])[0].text for _ in range(2)] == ["1", "1"]


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    assert counting(tmp_path / "file").ask([ASK])[0].text == "0"


def test_of_two_who_ask_at_once_both_use_the_first_reply(tmp_path):
    def overtaken(prompt):
        counting(tmp_path).ask([ASK])
        return "late"

    assert LanguageModel("scripted", ScriptedClient(overtaken), cache=ReplyCache(tmp_path)).ask([ASK])[0].text == "0"


def test_an_unusable_reply_is_kept_only_for_a_caller_that_goes_on(tmp_path):
    request, model = replace(ASK, options=("4", "no")), counting(tmp_path)
    assert "not one of" in model.attempt([request])[0].error
    assert model.attempt([request])[0].cached
    with pytest.raises(ModelError, match="not one of"):
        model.ask([request])
    assert model.ask([request])[0].value == "4"


def test_a_cap_on_calls_is_never_passed_and_what_was_paid_for_is_kept(tmp_path):
    model = counting(tmp_path, Ledger(max_calls=5))
    with pytest.raises(CapReached, match="--llm-max-calls '5'"):
        model.ask(asking(7))
    assert model.usage.calls == model.ledger.total.calls == 5
    assert len(counting(tmp_path, Ledger(max_calls=2)).ask(asking(7))) == 7
    assert len(counting(tmp_path, Ledger(max_calls=0, max_tokens=0)).ask(asking(7))) == 7


def test_a_cap_on_tokens_is_used_up_but_not_passed():
    model = counting(ledger=Ledger(max_tokens=100))
    with pytest.raises(CapReached, match="--llm-max-tokens '100'"):
        model.ask(asking(20))
    assert model.ledger.total.tokens == 84  # 12 a call, and the next might take 18


def test_a_cap_holds_across_processes(tmp_path):
    script = """
import sys, pathlib
from hdsim_drivers.llm.ledger import CapReached, Ledger, Usage
ledger = Ledger(max_calls=200, path=pathlib.Path(sys.argv[1]))
try:
    while True:
        ledger.reserve(Usage(calls=1))
        print()
except CapReached:
    pass
"""
    command = [sys.executable, "-c", script, str(tmp_path / "ledger")]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    assert sum(process.communicate()[0].count(b"\n") for process in processes) == 200


class Amount(BaseModel):
    amount: float = Field(ge=0.0)


_NUMBERS = st.sampled_from(["NaN", "Infinity", "1e999", "-1", "0.5", "9" * 5000, '"\\ud800"', "[" * 5000, "null"])


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text() | _NUMBERS.map('{{"amount": {}}}'.format), st.sampled_from([Amount, Amount.model_json_schema()]))
def test_no_reply_gets_past_its_schema(text, schema):
    [reply] = LanguageModel("scripted", ScriptedClient(lambda prompt: text)).attempt([replace(ASK, schema=schema)])
    assert (reply.error is None) == (text == '{"amount": 0.5}')
    assert (reply.value is None) == (reply.error is not None)


@pytest.mark.parametrize("spec", ["gpt-4o", "openai", "openai:", "hf:", "library:x", "", "hf:./no/such/folder"])
def test_a_bad_spec_is_quoted(spec):
    with pytest.raises(InputError, match=f"--llm '{spec}'"):
        open_model(spec)


def test_opening_a_model_imports_neither_torch_nor_openai():
    script = (
        "from hdsim_drivers.llm.specs import *; import sys; assert open_model('library') is None and open_model('HF')"
    )
    subprocess.run([sys.executable, "-c", f"{script}; assert not {{'torch', 'openai'}} & set(sys.modules)"], check=True)


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "hdsim_drivers.llm.local.decoding", None)
    with pytest.raises(InputError, match=r"hdsim\[lab\]\. Run: .* install "):
        open_model("hf:never/loaded", cache=False).ask([ASK])
