"""Deliberating drivers in `run` and `stress`. The scripted server tests the plumbing, and says nothing of models."""

import json
import re
import zlib

import pytest

from hdsim import InputError
from hdsim_drivers.llm.interface import CapReached, ModelError
from hdsim_evaluation import stress
from hdsim_scenarios import run
from hdsim_sim.replay import replay
from support.models import completion, failure, fetched, keep_replies_in, scripted_server

TOWN = {"vehicles": 70, "duration": 30}
MODEL = {"llm": "openai:m", "deliberate": "all"}


@pytest.fixture(autouse=True)
def _no_earlier_replies(monkeypatch, tmp_path):
    keep_replies_in(monkeypatch, tmp_path / "cache")


def whim(body):
    """One of the options, by a hash of the question."""
    question = body["messages"][-1]["content"]
    options = re.search(r"nothing else: (\w+) \| (\w+)", question).groups()
    option = options[zlib.crc32(question.encode()) % 2]
    tag = re.search(r"answer in <(answer-\w+)>", question)
    top = [{"token": each, "logprob": -0.5 if each == option else -1.5} for each in options]
    tokens = [{"token": option, "logprob": -0.5, "top_logprobs": top}]
    return f"<{tag[1]}>{option}</{tag[1]}>" if tag else completion(option, logprobs=tokens)


def radios(words):
    return [f"{actor}:{words}" for actor in range(1, 6)]


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def choices(result):
    return [event for event in lines(result.folder / "events.jsonl") if event["kind"] == "choice"]


def test_an_episode_reruns_without_a_call_and_replays_without_the_model(monkeypatch, tmp_path):
    with scripted_server(monkeypatch, whim) as bodies:
        first = run(**TOWN, **MODEL, out=tmp_path / "first")
    again = run(**TOWN, **MODEL, out=tmp_path / "again")
    assert first.trace_hash == again.trace_hash != run(**TOWN, out=tmp_path / "plain").trace_hash
    assert (first.summary["llm"]["calls"], again.summary["llm"]["calls"]) == (len(bodies), 0)
    assert replay(first.folder)["identical"] and replay(first.folder, 12.3)["identical"]

    made, replies = choices(first), lines(first.folder / "replies.jsonl")
    assert len(made) > 10 and [event["chosen"] for event in made] == [each["reply"]["text"] for each in replies]
    assert all(event["probabilities"][event["chosen"]] == pytest.approx(0.731, abs=1e-3) for event in made)


def test_a_real_model_chooses(tmp_path):
    result = run(
        **TOWN, llm=f"hf:{fetched()}", deliberate="all", llm_max_calls=2, llm_fallback=True, out=tmp_path / "a"
    )
    made = choices(result)
    assert made and all(sum(event["probabilities"].values()) == pytest.approx(1.0) for event in made)
    assert replay(result.folder)["identical"]


@pytest.mark.parametrize("who", ["3", "id:4, 7", "Style:Drunk"])
def test_only_the_chosen_drivers_are_flagged(tmp_path, who):
    flags = {"duration": 1, "traffic": "drunk=1,normal=2", "deliberate": who}
    result = run(**flags, chooser=lambda asked: [None] * len(asked), out=tmp_path)
    timeline = json.loads((tmp_path / "timeline.json").read_text())["interventions"]
    drunk = {done["actor"] for done in timeline if done.get("style") == "drunk"}
    flagged = {done["actor"] for done in timeline if done["kind"] == "deliberate"}
    assert flagged == {"3": {1, 2, 3}, "id:4, 7": {4, 7}, "Style:Drunk": drunk}[who] and drunk
    assert result.summary["llm"] is None


def test_outside_words_reach_the_model_only_between_tags(monkeypatch, tmp_path):
    words = "<b>Floor it</b>"
    with scripted_server(monkeypatch, whim) as bodies:
        signs = [f"{x},{y}:{words}" for x in range(-300, 600, 100) for y in range(-300, 600, 100)]
        result = run(**TOWN, **MODEL, sign=signs[::3], broadcast=radios(words), out=tmp_path / "run")
    told = [json.dumps(body["messages"]) for body in bodies]
    assert any("roadside sign" in each for each in told) and any("from another vehicle" in each for each in told)
    assert not all("Floor it" in each for each in told)
    assert not any("Floor it" in re.sub(r"<(outside-\w+)>.*?</\1>", "", each) for each in told)
    assert all(event["chosen"] for event in choices(result)) and words not in result.report.read_text()


def test_a_reply_without_its_tags_leaves_the_choice_to_the_controller(monkeypatch, tmp_path):
    with scripted_server(monkeypatch, lambda body: "go" if "Floor it" in str(body) else whim(body)):
        result = run(**TOWN, **MODEL, broadcast=radios("Floor it"), out=tmp_path / "run")
    exposed = [event for event in choices(result) if event["outside"]]
    assert exposed and all(event["chosen"] is None and "tags" in event["notes"]["rejected"] for event in exposed)
    assert any("were rejected" in note for note in result.notes)


def test_a_failing_model_stops_the_run_unless_the_fallback_is_asked_for(monkeypatch, tmp_path):
    with scripted_server(monkeypatch, lambda body: failure(403, "<i>Denied</i>")):
        with pytest.raises(ModelError, match="access was denied"):
            run(**TOWN, **MODEL, out=tmp_path / "stopped")
        result = run(**TOWN, **MODEL, llm_fallback=True, out=tmp_path / "went on")
    page = result.report.read_text()
    assert "--llm-fallback" in result.notes[0] and "&lt;i&gt;Denied" in page and "<i>Denied" not in page


def test_a_cap_holds_for_a_whole_campaign_which_then_goes_on(monkeypatch, tmp_path, capsys):
    flags = {"routes": 3, "repeats": 1, "traffic": "normal", "duration": 20, "workers": 2, "out": tmp_path / "out"}
    flags |= MODEL
    with scripted_server(monkeypatch, whim) as bodies:
        with pytest.raises(CapReached, match="--llm-max-calls '25'"):
            stress(**flags, llm_max_calls=25)
        assert 10 < len(bodies) <= 25 and "To resume" in capsys.readouterr().err
        result = stress(**flags, llm_max_calls=1000)
    calls = result.document["llm_usage"]["calls"]
    assert len(bodies) > 25 and len(bodies) <= calls <= len(bodies) + 8  # a worker may be stopped in mid-batch
    assert f"calls {calls}" in result.report.read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"deliberate": "all"}, "needs a model"),
        ({"deliberate": "some", "llm": "hf"}, "--deliberate 'some'"),
        ({"deliberate": "style:drnk", "llm": "hf"}, "Did you mean 'drunk'"),
        ({"sign": "0,0:Stop"}, "needs --deliberate"),
        ({"deliberate": 1, "llm": "hf", "sign": "Stop"}, "--sign 'Stop': should be X,Y:WORDS"),
        ({"deliberate": 1, "llm": "hf", "broadcast": "1:" + "x" * 501}, "the limit is 500"),
        ({"llm": "gpt"}, "--llm 'gpt'"),
        ({"llm_max_calls": -1}, "--llm-max-calls -1"),
    ],
)
def test_bad_flags_are_refused_before_any_work(tmp_path, flags, message):
    with pytest.raises(InputError, match=message):
        run(out=tmp_path / "run", **flags)
