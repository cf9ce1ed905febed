"""Written styles in episodes and campaigns, and the command that shows and saves them."""

import json

import pytest
from typer.testing import CliRunner

from hdsim.errors import InputError
from hdsim_cli.main import app
from hdsim_drivers.styles.library import library_program
from hdsim_drivers.styles.mix import parse_traffic
from hdsim_drivers.styles.style import read_style
from hdsim_evaluation import stress
from hdsim_evaluation.campaign.modes import route_plan
from hdsim_scenarios import run
from hdsim_sim.replay import replay
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.timeline import Lapse, Revise
from hdsim_sim.written_styles.command import read_descriptions
from support.authors import COURIER, replying
from support.models import keep_replies_in, scripted_server

TIRED_COURIER = "a courier at the end of a double shift, checking the next address"


def style(*arguments):
    return CliRunner().invoke(app, ["style", *map(str, arguments)])


@pytest.fixture
def server(monkeypatch, tmp_path):
    keep_replies_in(monkeypatch, tmp_path / "cache")
    answer = replying(COURIER)
    with scripted_server(monkeypatch, lambda body: answer([it["content"] for it in body["messages"]])) as bodies:
        yield bodies


@pytest.mark.parametrize(
    ("text", "shares"),
    [
        ("normal", {"normal": 0.5, "described-1": 0.25, "described-2": 0.25}),
        ("Described=1,normal=4", {"normal": 0.8, "described-1": 0.1, "described-2": 0.1}),
        ("described-2=3,My Van.json", {"described-2": 0.75, "My Van.json": 0.25}),
    ],
)
def test_a_mix_names_described_drivers_and_files(text, shares):
    mix = parse_traffic(text, 2)
    assert dict(zip(mix.names, mix.shares, strict=True)) == pytest.approx(shares)


def test_the_command_gives_the_contracts_list():
    result = style(TIRED_COURIER, "a gardener", "--json")
    courier, gardener = json.loads(result.stdout)
    assert [courier[key] for key in ("text", *("personality", "physiology", "attention"))] == [
        TIRED_COURIER,
        *("normal", "fatigued", "distracted"),
    ]
    assert courier["test_drive"]["passed"]
    assert gardener["program"] == library_program("normal").model_dump(mode="json")
    assert "recognised nothing" in gardener["notes"][0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "Give a description"),
        ((" ",), "is empty"),
        (("x" * 2001,), "2,001 characters"),
        (("drunk", "--out", "drunk.txt"), "must end in .json"),
        (("drunk", "--llm", "gpt"), "'gpt' names no model"),
        (("--file", "absent.txt"), "'absent.txt' cannot be read"),
    ],
)
def test_bad_input_exits_with_2(arguments, message):
    result = style(*arguments)
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_descriptions_from_a_file_are_outside_text(tmp_path, encoding):
    content = "# ours\r\nleft the café drunk\r\n\r\n \x1b[1;32mtired\x1b[0m \r\n"
    (tmp_path / "drivers.txt").write_bytes(content.encode(encoding))
    drivers = read_descriptions(tmp_path / "drivers.txt")
    assert [(driver.text, driver.outside) for driver in drivers] == [("left the café drunk", True), ("tired", True)]


def test_a_saved_style_drives_and_replays_without_its_file(tmp_path):
    file = tmp_path / "courier.json"
    assert style(TIRED_COURIER, "--out", file).exit_code == 0
    result = run(traffic=f"{file}=1,normal=4", vehicles=10, duration=20, out=tmp_path / "run")
    assert result.summary["programs"][str(file)] == read_style(file).program.model_dump(mode="json")
    file.unlink()
    assert replay(result.folder)["identical"]


def test_an_edited_file_is_checked_and_changes_a_campaigns_inputs(tmp_path):
    file = tmp_path / "own.json"

    def inputs(amount):
        file.write_text(json.dumps({"program": {"physiology": [{"kind": "delay", "amount": amount}]}}), "utf-16")
        return route_plan(EpisodeSettings(stack="basic"), [str(file)], 1, 1).inputs()

    assert inputs(0.5) == inputs(0.5) != inputs(0.6)
    with pytest.raises(InputError, match=r"own.json', at program.physiology.0: a 'delay' edit of 9.0 is outside"):
        inputs(9)


def test_the_slow_clock_and_the_lapses_follow_what_the_model_wrote(server, tmp_path):
    flags = {"traffic": "fatigued+distracted", "llm": "openai:scripted", "vehicles": 3, "duration": 250}
    first = run(**flags, out=tmp_path / "first")
    assert len(server) == 6
    timeline = [done for done in SavedEpisode(first.folder).timeline if done.actor == 1]
    revised = [done for done in timeline if isinstance(done, Revise)]
    delays = {done.program.physiology[0].amount: done.tick for done in reversed(revised)}
    assert (delays[0.7], delays[0.8]) == (1000, 2000)
    assert {done.program.attention[0].kind for done in revised} == {"glance", "delay"}
    assert {done.tick for done in revised} <= {1000, 2000, *(it.tick for it in timeline if isinstance(it, Lapse))}
    assert len(json.loads((first.folder / "styles.json").read_bytes())["replies"]) == 6

    assert run(**flags, out=tmp_path / "again").trace_hash == first.trace_hash
    assert replay(first.folder, 150.0)["identical"]
    assert len(server) == 6


def test_a_campaign_writes_each_style_once_and_keeps_its_baseline(server, tmp_path):
    flags = {"routes": 2, "repeats": 1, "vehicles": 4, "duration": 5, "workers": 1}
    result = stress(traffic="normal", describe=["a courier"], llm="openai:scripted", out=tmp_path / "out", **flags)
    assert len(server) == 6
    styles = {episode["traffic"]: set(episode["styles"]) for episode in result.episodes}
    assert styles == {"normal": {"normal"}, "described=1,normal=1": {"described-1", "normal"}}
    assert any("calls 6" in note for note in result.document["notes"])
