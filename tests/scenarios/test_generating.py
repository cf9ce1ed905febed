import json

import pytest
from typer.testing import CliRunner

from hdsim import InputError
from hdsim_cli.main import app
from hdsim_drivers.llm.interface import Completion
from hdsim_drivers.llm.model import LanguageModel
from hdsim_scenarios.catalogue import entries
from hdsim_scenarios.format.yaml_reader import read_document
from hdsim_scenarios.from_text import readers
from hdsim_scenarios.from_text.api import generate
from hdsim_scenarios.from_text.readers import read_by_rules
from support.scenarios import played


def test_the_library_says_what_it_picked_and_what_it_left_out(tmp_path):
    text, path = "A drunk truck driver 30 m ahead of us slams on the brakes in fog and snow", tmp_path / "s.yaml"
    said = CliRunner().invoke(app, ["generate", text, "--out", str(path)]).stdout
    assert "'lead-braking' is the catalogue's nearest entry" in said
    assert "Could not express 'snow'" in said
    content = read_document(path).content
    lead = content["actors"]["lead"]
    assert (content["weather"], lead["kind"], lead["style"], lead["ahead"]) == ("fog", "truck", "drunk", 34.7)
    assert played(path, tmp_path, seed=77)["scenario"]["encountered"]
    with pytest.raises(InputError, match="already there"):
        generate(text, path)


def test_a_detail_that_spoils_the_encounter_is_left_out(tmp_path):
    result = generate("a car runs a red light on the highway, in the rain", tmp_path / "s.yaml")
    assert (result["entry"], result["expressed"], result["encountered"]) == ("red-light-runner", ["rain"], 5)
    assert result["not_expressed"] == ["the highway: the map 'highway' lacks a junction"]


def test_speeds_go_to_whoever_has_them():
    request = read_by_rules("We are doing 90 km/h when a van at 20 mph appears 100 ft ahead, braking at 6 m/s²", "")
    assert (request.ego_speed, request.speed, request.distance, request.kind) == (25.0, 8.94, 30.48, "van")


def test_every_entry_has_examples_and_nonsense_is_doubted():
    assert {label for example in readers.examples() for label in example.labels} == entries().keys()
    assert readers.read_request("bake sourdough overnight", "library").doubtful
    assert not readers.read_request("the lead car brakes", "library").doubtful


def test_a_chat_models_form_is_used_but_not_words_that_it_made_up(monkeypatch):
    class Scripted:
        constrains, batch_size, identity = True, 1, "scripted"

        def complete(self, prompts):
            form = {
                "entry": "merge",
                "kind": "bus",
                "style": "unsaid",
                "weather": "unsaid",
                "left_out": ["pink", "x y"],
            }
            yield 0, Completion(json.dumps(form), 1, 1)

    pytest.importorskip("jsonschema")
    monkeypatch.setattr(readers, "open_model", lambda spec: LanguageModel(spec, Scripted()))
    request = readers.read_request("a pink double-decker joins at night", "openai:any").request
    assert (request.entry, request.kind, request.weather, request.left_out) == ("merge", "bus", "night", ("'pink'",))


def test_the_catalogue_is_listed():
    listed = json.loads(CliRunner().invoke(app, ["scenarios", "--json"]).stdout)["scenarios"]
    assert len(listed) >= 15
    assert {"name": "roundabout", "map": "roundabout"}.items() <= next(
        it for it in listed if it["name"] == "roundabout"
    ).items()
