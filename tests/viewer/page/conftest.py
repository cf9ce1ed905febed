import pytest

from hdsim_evaluation.judging import judge
from hdsim_scenarios import run
from support.crashes import on_road
from support.episodes import write_findings
from support.recorded import rear_ended
from support.scenarios import saved
from support.scenes import east

CLOSE_CALL = """
map: town
duration: 9
place: {kind: road}
ego: {speed: 12}
actors:
  sudden:
    headway: 1.0
    do: [{when: {time: 3}, brake: 7}]
  distant:
    headway: 8.0
expect: {actor: sudden, type: lead_braking}
"""


@pytest.fixture(scope="session")
def crash(tmp_path_factory):
    return rear_ended(tmp_path_factory.mktemp("crash"))


@pytest.fixture(scope="session")
def overrun(tmp_path_factory):
    """The stack holds 13 m/s into car 1, which holds 3 m/s. The reference driver's run outlasts the episode."""
    episode = on_road(13.0).add(east(160.0, 3.0)).run(tmp_path_factory.mktemp("overrun"))
    write_findings(episode)
    return episode


@pytest.fixture(scope="session")
def stall(tmp_path_factory):
    """The stack stops on an empty road after 2 s."""
    episode = on_road(10.0, at=2.0, accel=-3.0, settings={"duration": 30.0}).run(tmp_path_factory.mktemp("stall"))
    write_findings(episode)
    return episode


@pytest.fixture(scope="session")
def close_call(tmp_path_factory):
    """The folder of a scenario's episode, in which the stack only just stops behind the car called `sudden`."""
    folder = tmp_path_factory.mktemp("close_call")
    judge(run(saved(folder, CLOSE_CALL), stack="basic", out=folder / "episode").folder)
    return folder / "episode"
