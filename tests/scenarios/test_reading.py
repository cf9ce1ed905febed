import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from hdsim import InputError
from hdsim_scenarios.catalogue import entries
from hdsim_scenarios.format.ranges import Distribution
from hdsim_scenarios.format.writer import json_schema, write_scenario
from hdsim_scenarios.format.yaml_reader import parse_document, read_document
from hdsim_scenarios.loaders import load_scenario, scenario_from
from support.scenarios import played, saved

DOCS = Path(__file__).parents[2] / "docs"
TEXT = """description: Café
map: highway
duration: 6
actors:
  lead:
    style: aggressive+drunk
    headway: [1.5, 2.5]
    do:
      - when: {time: 1}
        brake: {mean: 4, sd: 1}
pass: [clearance > 0.5]
"""


@pytest.mark.parametrize(
    "variant",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.encode("utf-16-be"),
        TEXT.encode("cp1252"),
        TEXT.replace("\n", "\r"),
        f"---\n# a note\n{TEXT}...\n",
        TEXT.upper(),
        TEXT.replace("duration: 6", 'duration: "6"\nweather:').replace("2.5", "'25e-1'").replace("map: ", "map:\xa0"),
        TEXT.replace("aggressive+drunk", "Drunk + Aggressive").replace("[1.5, 2.5]", "{min: 1.5, max: 2.5}"),
        json.dumps(yaml.safe_load(TEXT), indent="\t", sort_keys=True),
    ],
    ids=range(10),
)
def test_a_file_gives_the_same_episode_however_it_was_saved(variant, tmp_path):
    paths = saved(tmp_path, TEXT), saved(tmp_path, variant, "other.YML")
    clean, other = (played(path, tmp_path, seed=3) for path in paths)
    assert (other["trace_hash"], other["scenario"]["conditions"]) == (
        clean["trace_hash"],
        clean["scenario"]["conditions"],
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("headway", "hedway", r"line 7, actors.lead.hedway: this key is not known. Did you mean 'headway'\?"),
        ("time", "tiem", r"line 9, actors.lead.do\[0\].when.tiem: .*'time'"),
        ("drunk", "drunc", "line 6, actors.lead.style: .*Did you mean 'drunk'"),
        ("aggressive+drunk", "gone.json", "line 6, actors.lead.style: .*gone.json' cannot be read"),
        ("duration: 6", "weather: foggy", "line 3, weather: 'foggy' is not known. Did you mean 'fog'"),
        ("duration: 6", "duration: 6,5", "line 3, duration: '6,5' should be a valid number"),
        ("duration: 6", "map: town", "line 3: the key 'map' is already on line 2"),
        ("duration: 6", "stack: exec:true", "line 3, stack: a scenario never names a stack"),
        ("duration: 6", "expect: {actor: leed, type: cut_in}", "line 3, expect.actor: .*Did you mean 'lead'"),
        ("6", "!!python/object/apply:os.getcwd []", "line 3: .* takes no tag"),
        ("[1.5, 2.5]", "[2.5, 1.5]", "line 7, .* from the least to the greatest"),
        ("[1.5, 2.5]", "[1.5, 25]", "line 7, .*25.0 should be less than or equal to 20"),
        ("[1.5, 2.5]", "2\n    of: lead", "line 8, actors.lead.of: this leads in a circle"),
        ("sd: 1", "std: 1", "line 10, .*Did you mean 'sd'"),
        ("brake: {mean: 4, sd: 1}", "for: 3", "line 9, .*just one of lapse, brake"),
        ("clearance", "clearence", r"line 11, pass\[0\]: .*Did you mean 'clearance'"),
        ("    style", "\tstyle", "line 6: this is not YAML: .*not tabs"),
        (TEXT, "", "should hold one scenario"),
    ],
    ids=lambda value: value[:12],
)
def test_an_error_names_file_line_and_key(old, new, message, tmp_path):
    with pytest.raises(InputError, match=rf"s\.yaml'.*{message}"):
        load_scenario(saved(tmp_path, TEXT.replace(old, new)))


def test_alias_bombs_and_deep_nesting_are_refused_but_aliases_work():
    bomb = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30))
    ladder = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 100))
    for text, message in (
        (bomb, "aliases stand for"),
        (ladder, "nested"),
        ("a: " + "[" * 10**6, "nest"),
        ("a: &a [*a]", "anchor"),
    ):
        with pytest.raises(InputError, match=message):
            parse_document(text, "bomb")
    assert parse_document("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}", "").content["b"] == {"x": 1, "y": 3}


PIECES = st.sampled_from(
    [
        "",
        "null",
        "true",
        "-1",
        "1e999",
        "x",
        "[]",
        "[1]",
        "[[1, 2], 3]",
        "{}",
        "{one_of: []}",
        "{one_of: [a, 1]}",
        "{sd: 0}",
        "{min: 1}",
        "{quantiles: [1]}",
        "{a: {b: 1}}",
        "*a",
        "? [",
        "\x00",
    ]
)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.sampled_from(sorted(entries())), st.integers(0, 40), PIECES)
def test_any_value_anywhere_is_read_or_refused(name, line, piece):
    lines = entries()[name].read_text("utf-8").splitlines()
    lines[line % len(lines)] = f"{lines[line % len(lines)].partition(':')[0]}: {piece}"
    try:
        assert scenario_from(name, parse_document("\n".join(lines), "file"), Path()).digest
    except InputError as error:
        assert str(error).startswith("'file'")


def test_distributions_give_their_quantiles():
    assert Distribution(min=2, max=6).at(0.25) == 3
    assert Distribution(mean=10, sd=2).at(0.8413) == pytest.approx(12, abs=0.02)
    assert Distribution(mean=0, sd=1, min=0).at(0.5) == pytest.approx(0.674, abs=0.01)
    assert Distribution(quantiles=[0, 1, 9]).at(0.75) == 5
    assert [Distribution(one_of=["rain", "fog"]).at(share) for share in (0, 0.49, 1)] == ["rain", "rain", "fog"]


def test_what_is_written_is_read_back(tmp_path):
    content = {"ids": ["12e3456789", "0123456789", "TRUE", "a: b # c"], "x": {"y": 1e-7, "z": [{"w": -0.1 + 1 / 3}]}}
    write_scenario(content, tmp_path / "s.yaml")
    assert read_document(tmp_path / "s.yaml").content == content


def test_the_published_schema_is_current_and_fits_the_files():
    jsonschema = pytest.importorskip("jsonschema")
    published = json.loads((DOCS / "scenario.schema.json").read_text("utf-8"))
    assert published["$defs"].keys() == json_schema()["$defs"].keys()
    for name, part in json_schema()["$defs"].items():
        assert part.get("properties", {}).keys() == published["$defs"][name].get("properties", {}).keys()
    validator = jsonschema.Draft202012Validator(published)
    for path in (*entries().values(), *DOCS.glob("images/failure-case/*.yaml")):
        validator.validate(read_document(path).content)
    assert not validator.is_valid(yaml.safe_load(TEXT.replace("headway", "hedway")))
    assert not validator.is_valid(yaml.safe_load(TEXT.replace("2.5]", "2.5, 3]")))
