"""The `openai:` client against a scripted server on loopback."""

import json
import math
import os
import threading
import time
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from hdsim.errors import InputError
from hdsim_drivers.llm.interface import Draw, Message, ModelError, Request
from hdsim_drivers.llm.specs import open_model
from support.models import KEY, completion, failure, keep_replies_in, point_at, scripted_server

ASK = [Message("user", "Well?")]
CHOICE = Request(ASK, options=("go", "wait"))


class Mood(BaseModel):
    kind: Literal["calm", "cross"]
    level: float = Field(default=0.5, ge=0.0, le=1.0)


@pytest.fixture
def ask(monkeypatch, tmp_path):
    """Asks a server that gives `responses` in turn, or follows one function. `ask.bodies` is what it was sent."""
    keep_replies_in(monkeypatch, tmp_path)
    monkeypatch.setenv("HDSIM_LLM_RETRIES", "1")

    def run(request, *responses):
        turns = iter(responses)
        with scripted_server(monkeypatch, responses[0] if callable(responses[0]) else lambda _: next(turns)) as bodies:
            run.bodies, run.model = bodies, open_model("openai:m")
            return run.model.ask([request])[0]

    return run


def token(text, **others):
    top = [{"token": name, "logprob": math.log(share)} for name, share in others.items()]
    return {"token": text, "logprob": math.log(others.get(text, 1.0)), "top_logprobs": top}


def test_a_schema_is_sent_in_strict_form_and_in_words(ask):
    assert ask(Request(ASK, Mood), '{"kind": "calm", "level": 0.2}').value == Mood(kind="calm", level=0.2)
    [body] = ask.bodies
    sent = body["response_format"]["json_schema"]
    assert sent["strict"] and sent["schema"]["required"] == ["kind", "level"]
    assert sent["schema"]["additionalProperties"] is False and "default" not in sent["schema"]["properties"]["level"]
    assert '"cross"' in body["messages"][-1]["content"]
    assert ask.model.usage == (1, 10, 2, 0)


def test_an_ignored_schema_is_repaired_once_with_the_error(ask):
    reply = ask(Request(ASK, Mood), '{"kind": "calm", "level": 7}', 'Sure!\n```json\n{"kind": "cross"}\n```')
    assert (reply.value.kind, reply.calls, reply.prompt_tokens) == ("cross", 2, 20)
    assert "level: Input should be less than or equal to 1" in ask.bodies[1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("response", "calls", "cause"),
    [
        ("maybe", 2, "not one of: go | wait"),
        ("do not go", 2, "not one of"),
        (completion(None), 2, "it is empty"),
        ({"choices": []}, 2, "it is empty"),
        (completion("I think that", "length"), 2, "cut off"),
        (completion(None, refusal="I cannot help."), 1, "the model refused"),
        (completion("go", "content_filter"), 1, "the model refused"),
        ((200, b"<html>Sign in</html>", {}), 1, "not a chat completion: <html>Sign in"),
        (failure(404, "no model m"), 1, "no such model or path"),
        (failure(429, "slow down", {"retry-after-ms": 1}), 2, "rate limit outlasted the retries"),
        (failure(429, "pay up", {"retry-after-ms": 1}, "insufficient_quota"), None, "quota is used up"),
        (failure(503, "busy", {"retry-after-ms": 1}), 2, "the server has a fault"),
        (failure(500, "out of memory", {"retry-after-ms": 1}), 2, "the server has a fault"),
        (failure(400, "This model's maximum context length is 8 tokens"), 1, "maximum context length"),
        (None, 2, "cannot be reached"),
    ],
)
def test_a_fault_stops_with_its_cause_and_is_not_cached(ask, tmp_path, response, calls, cause):
    with pytest.raises(ModelError, match=r"^--llm 'openai:m'") as raised:
        ask(CHOICE, lambda body: response)
    assert cause in str(raised.value)
    assert calls is None or len(ask.bodies) == calls
    assert not list(tmp_path.rglob("*.json"))


def test_a_rate_limit_is_waited_out_for_as_long_as_the_server_asks(ask):
    times = []

    def answer(body):
        times.append(time.monotonic())
        return "go" if times[-1] - times[0] >= 0.8 else failure(429, "slow down", {"Retry-After": 0.8})

    assert ask(CHOICE, answer).value == "go"
    assert len(times) == 2 and ask.model.usage.calls == 1


def test_a_silent_server_times_out(ask, monkeypatch):
    monkeypatch.setenv("HDSIM_LLM_TIMEOUT", "0.2")
    monkeypatch.setenv("HDSIM_LLM_RETRIES", "0")
    over = threading.Event()
    with pytest.raises(ModelError, match=r"no reply within 0\.2 s"):
        ask(CHOICE, lambda body: over.wait(30) and None)
    over.set()


def test_a_cut_off_reply_is_asked_again_with_more_room(ask):
    ask(Request(ASK, Mood, max_tokens=5), completion('{"kind": "ca', "length"), '{"kind": "calm"}')
    assert [body["max_tokens"] for body in ask.bodies] == [5, 20]
    ask(Request(ASK, max_tokens=5), completion("<think>Well, the", "length"), "Fine.")
    assert [body["max_tokens"] for body in ask.bodies] == [5, 4020]


@pytest.mark.parametrize(
    ("field", "status", "complaint"),
    [
        ("response_format", 400, "'response_format' of type 'json_schema' is not supported with this model."),
        ("response_format", 422, "Unprocessable"),
        ("logprobs", 400, "logprobs is not supported"),
        ("temperature", 400, "Unsupported value: 'temperature' does not support 0 with this model."),
        ("max_tokens", 400, "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."),
    ],
)
def test_a_rejected_field_is_left_out_from_then_on(monkeypatch, field, status, complaint):
    with scripted_server(monkeypatch, lambda body: failure(status, complaint) if field in body else "wait") as bodies:
        for _ in range(2):
            assert open_model("openai:m", cache=False).ask([CHOICE])[0].value == "wait"
    assert [field in body for body in bodies] == [True, False, False]
    assert ("max_completion_tokens" in bodies[-1]) == (field == "max_tokens")
    assert ("top_logprobs" in bodies[-1]) == (field != "logprobs")


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ([token("go", go=0.5, Go=0.1, wa=0.2, hmm=0.2)], {"go": 0.75, "wait": 0.25}),
        ([token('{"answer":"'), token("wait", wait=0.9, go=0.1), token('"}')], {"go": 0.1, "wait": 0.9}),
        ([token("go")], None),
    ],
)
def test_probabilities_come_from_the_first_token_of_the_answer(ask, tokens, expected):
    reply = ask(CHOICE, completion("".join(each["token"] for each in tokens), logprobs=tokens))
    assert reply.probabilities == (expected and pytest.approx(expected))


def test_options_that_begin_alike_get_no_made_up_probabilities(ask):
    tokens = [token("turn", turn=0.9, stop=0.1), token(" left")]
    reply = ask(Request(ASK, options=("turn left", "turn right", "stop")), completion("turn left", logprobs=tokens))
    assert (reply.value, reply.probabilities) == ("turn left", None)


def test_odd_but_usable_responses_are_read(ask):
    choice = {
        "message": {"content": [{"type": "text", "text": "<think>go?</think> Wait."}]},
        "logprobs": {"content": 3},
    }
    reply = ask(CHOICE, {"choices": [choice]})
    assert reply.value == "wait" and reply.prompt_tokens > 0 and reply.completion_tokens > 0


def test_samples_differ_in_their_seed_and_go_out_together(monkeypatch):
    together = threading.Barrier(3)

    def answer(body):
        together.wait(30)
        return str(body["seed"])

    requests = [Request(ASK, temperature=1.0, draw=draw) for draw in (Draw(0, 1, 0), Draw(0, 2, 0), Draw(1, 1, 0))]
    with scripted_server(monkeypatch, answer):
        assert len({reply.value for reply in open_model("openai:m", cache=False).ask(requests)}) == 3


def test_replies_that_arrived_survive_a_failure_in_their_batch(monkeypatch, tmp_path):
    keep_replies_in(monkeypatch, tmp_path)
    requests = [Request([Message("user", word)]) for word in ("bad", "good")]
    with scripted_server(monkeypatch, lambda body: failure(403, "no") if "bad" in str(body) else "fine"):
        model = open_model("openai:m")
        with pytest.raises(ModelError, match="denied"):
            model.ask(requests)
        assert model.ask(requests[1:])[0].cached
    assert model.ledger.total == (1, 10, 2, 1)


def test_the_key_reaches_no_message_file_or_record(ask, tmp_path):
    with pytest.raises(ModelError, match="check OPENAI_API_KEY") as raised:
        ask(CHOICE, failure(401, f"Incorrect API key provided: {KEY}, or {KEY[:8]}********{KEY[-4:]}"))
    assert KEY[:8] not in str(raised.value) and KEY[-4:] not in str(raised.value)
    ask(Request(ASK), f"Your key is {KEY}")
    [cached] = tmp_path.rglob("*.json")
    assert KEY not in cached.read_text() + json.dumps(ask.model.record)


def test_a_password_in_the_address_is_not_shown(monkeypatch):
    with scripted_server(monkeypatch, lambda body: failure(403, "no")):
        url = os.environ["OPENAI_BASE_URL"]
        point_at(monkeypatch, url.replace("//", "//me:hunter2@"))
        with pytest.raises(ModelError, match=url) as raised:
            open_model("openai:m", cache=False).ask([CHOICE])
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("login", "ending", "secret"),
    [
        ("me:hunter2@", "", "hunter2"),
        ("me:p%40ss-word@", "", "p@ss-word"),
        ("tok3n@", "", "tok3n"),
        ("", "?version=2&api-key=k3y", "k3y"),
        ("", "/a1b2c3d4e5/openai", "a1b2c3d4e5"),
        ("me:80/tail@", "", "tail"),
    ],
)
def test_no_secret_of_the_address_is_shown_when_the_server_quotes_it(monkeypatch, caplog, login, ending, secret):
    caplog.set_level("INFO")
    with scripted_server(monkeypatch, lambda body: failure(403, f"'{secret}' is wrong")):
        point_at(monkeypatch, os.environ["OPENAI_BASE_URL"].replace("//", f"//{login}") + ending)
        with pytest.raises(InputError) as raised:
            open_model("openai:m", cache=False).ask([CHOICE])
    assert secret not in str(raised.value)
    assert not login or login not in caplog.text


@pytest.mark.parametrize(("variable", "value"), [("OPENAI_BASE_URL", "127.0.0.1/v1"), ("HDSIM_LLM_TIMEOUT", "soon")])
def test_a_bad_variable_is_named(monkeypatch, variable, value):
    with scripted_server(monkeypatch, lambda body: "go"), pytest.raises(InputError, match=variable):
        monkeypatch.setenv(variable, value)
        open_model("openai:m")
