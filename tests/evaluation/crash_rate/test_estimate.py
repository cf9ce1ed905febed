import json

import numpy as np
import pytest
from scipy.stats import chi2
from typer.testing import CliRunner

from hdsim import InputError
from hdsim.roads.load import load_map
from hdsim_cli.main import app
from hdsim_drivers.styles.library import library_program
from hdsim_evaluation.crash_rate import api, importance_sampling
from hdsim_evaluation.crash_rate.importance_sampling import (
    SHORTEST,
    BranchableEpisode,
    Tally,
    WeightedCrash,
    crash_rate,
    draw_length,
    efficiency,
    share_longer,
)
from hdsim_evaluation.verdicts.crash import until_first_crash
from hdsim_sim.hooks import Hook, Lapses, play
from hdsim_sim.replay import replay
from hdsim_sim.running import populate
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import Lapse
from hdsim_validation.studies.planners import Blind


@pytest.mark.parametrize("least", [SHORTEST, 3.0])
def test_weighted_lengths_have_the_nominal_tail(least):
    program, random = library_program("distracted:texting"), np.random.default_rng(0)
    lengths, ratios = np.array([draw_length(program, least, random) for _ in range(8000)]).T
    for seconds, within in ((1.5, 0.15), (3.5, 0.06), (5.5, 0.12)):
        assert np.mean(ratios * (lengths > seconds)) == pytest.approx(share_longer(program, seconds), rel=within)
    assert np.mean(lengths > 3.5) > 5 * share_longer(program, 3.5)


def test_the_chances_of_lapses_add_up_to_the_number_that_begin():
    class Adder(Hook):
        expected = 0.0

        def before(self, simulation):
            self.expected += sum(lapses.chance_now(simulation, actor) for actor in range(1, 13))
            return simulation.tick + 1

    simulation = Simulation(load_map("town"), EpisodeSettings(traffic="distracted:texting", vehicles=12, record=False))
    populate(simulation)
    lapses, adder = Lapses(), Adder()
    play(simulation, [adder, lapses], 1500)
    begun = sum(isinstance(done, Lapse) for done in simulation.timeline)
    assert begun == pytest.approx(adder.expected, abs=3.0 * np.sqrt(begun))
    assert 100 < begun < 0.75 * 12 * 150 / (2.0 + 1.4)  # they hold back while anything is going on


def test_plain_counts_get_poissons_interval_and_no_gain():
    tallies = [Tally(1000.0, 1000.0, hit, 0, [WeightedCrash(1.0, None)] * hit) for hit in [True] * 5 + [False] * 95]
    assert crash_rate(tallies) == pytest.approx((50.0, 5 * chi2.ppf(0.025, 10), 5 * chi2.ppf(0.975, 12)))
    assert efficiency(tallies) == pytest.approx((5.0, 1.0))
    assert crash_rate(tallies[5:]) == pytest.approx((0.0, 0.0, 3.689e6 / 95_000), rel=1e-3)
    light = [Tally(1000.0, 2000.0, False, 1, [WeightedCrash(0.01, None)]) for _ in range(100)]
    assert efficiency(light) == pytest.approx((100.0, 50.0))


@pytest.mark.parametrize("stack", ["basic", "hdsim_validation.studies.planners:Blind"])
def test_a_drive_that_is_taken_back_goes_on_as_it_did(stack):
    settings = EpisodeSettings(stack=stack, traffic="everyday", vehicles=8, duration=9.0)
    [spec], _ = api.plan_episodes(settings, 1, 0.1)
    episode = BranchableEpisode(spec)
    episode.whole(to_return=True)
    ending, metres = episode.simulation.trace_hash, episode.metres
    assert episode.back_to(55) and episode.simulation.tick == 55
    episode.go_on(90, until_first_crash())
    assert episode.simulation.trace_hash == ending and episode.metres > 1.3 * metres


def test_an_estimate_is_not_resumed_with_an_edited_stack(tmp_path, monkeypatch):
    def stop(*arguments):
        raise KeyboardInterrupt

    (file := tmp_path / "edited.py").write_text(f"from {Blind.__module__} import Blind\n")
    flags = {"stack": f"{file}:Blind", "routes": 1, "km": 0.1, "workers": 1, "out": tmp_path / "out"}
    monkeypatch.setattr(api, "_judge_some", stop)
    with pytest.raises(KeyboardInterrupt):
        api.estimate(**flags)
    with pytest.raises(InputError, match="unfinished estimate with --seed 0, not 1"):
        api.estimate(**flags, seed=1)
    file.write_text(file.read_text() + "# changed\n")
    with pytest.raises(InputError, match=r"unfinished estimate with .*edited\.py' has changed"):
        api.estimate(**flags)


def test_the_command_resumes_warns_and_saves_crashes_that_replay(tmp_path, monkeypatch):
    flags = (
        f"estimate --traffic distracted --km 3 --vehicles 25 --routes 3 --seed 3 --workers 1 --json --out {tmp_path}"
    )
    done, tally_episode = [], importance_sampling.tally_episode

    def interrupted_once(*arguments):
        done.append(arguments[0].settings.seed)
        if len(done) == 2:
            raise KeyboardInterrupt
        return tally_episode(*arguments)

    monkeypatch.setattr(importance_sampling, "tally_episode", interrupted_once)
    monkeypatch.setattr(api, "MOST_JUDGED", 2)
    assert CliRunner().invoke(app, flags.split()).exit_code == 130
    found = json.loads(CliRunner().invoke(app, flags.split()).stdout)
    assert done.count(done[0]) == 1 and len(set(done)) == found["episodes"]
    rates = found["per_million_km"]
    assert sum(rates[name]["mean"] for name in api.VERDICTS) == pytest.approx(rates["all"]["mean"])
    assert 0.0 < rates["all"]["low"] < rates["all"]["mean"] < rates["all"]["high"]
    assert "too small to trust" in found["notes"][0] and found["simulated_km"] > found["km"]
    assert replay(tmp_path / found["crashes"][0]["path"])["identical"]
    assert CliRunner().invoke(app, flags.split()).exit_code == 2
