from collections import Counter

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from hdsim.errors import InputError
from hdsim.roads.load import load_map
from hdsim_drivers.styles.lapses import DURATION_SIGMA, LONGEST, nominal_lapse
from hdsim_drivers.styles.library import STYLES, library_program, parse_style
from hdsim_drivers.styles.mix import parse_fleet, parse_traffic
from hdsim_sim.hooks import Lapses
from hdsim_sim.running import populate
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.traffic.actor_sampler import ActorSampler
from support.scenes import LIMIT, Scene, east, straight


def test_all_18_styles_drive_and_each_in_its_own_way():
    hashes = set()
    for style in STYLES:
        scene = Scene(load_map("town"), vehicles=10, traffic=style)
        populate(scene.simulation)
        assert scene.run(30, Lapses()).track()["speed"].mean() > 3.0, style
        assert bool(scene.events("lapse")) == ("distracted" in style)
        hashes.add(scene.simulation.trace_hash)
    assert len(hashes) == 18


def free_speeds(style):
    scene = Scene(straight(length=12_000))
    cars = [scene.add(east(20.0 + 500.0 * n, LIMIT), style) for n in range(20)]
    scene.run(60)
    return np.array([scene.track(car)["speed"].mean() for car in cars])


def test_drivers_of_one_style_differ_less_than_styles_do():
    cautious, normal, aggressive = map(free_speeds, ("cautious", "normal", "aggressive"))
    assert min(speeds.std() for speeds in (cautious, normal, aggressive)) > 0.15
    assert cautious.mean() + normal.std() < normal.mean() < aggressive.mean() - normal.std()


def test_changing_one_driver_moves_nobody_elses_random_numbers():
    def run(first_style, vehicles):
        scene = Scene(straight(length=12_000), vehicles=vehicles, seed=3)
        scene.add(east(20.0, LIMIT), first_style)
        others = [scene.add(east(x, LIMIT), "aggressive+drunk+distracted") for x in (3000.0, 6000.0)]
        scene.run(90, Lapses())
        lapses = [event for event in scene.events("lapse") if event["actors"][0] in others]
        return scene.track(1).tobytes(), [scene.track(car).tobytes() for car in others], lapses

    (first, *rest), (changed_first, *changed_rest) = run("normal", 3), run("fatigued+distracted", 30)
    assert first != changed_first
    assert rest == changed_rest and rest[1]


def test_lapses_come_at_the_programs_rate_and_know_their_density():
    program = library_program("distracted")
    waits, durations, densities = np.array([nominal_lapse(program, 1, 2, count) for count in range(2000)]).T
    assert waits.mean() == approx(1 / program.lapse_rate, rel=0.07)
    assert np.median(durations) == approx(program.lapse_seconds, rel=0.05)
    expected = stats.expon.logpdf(waits, scale=1 / program.lapse_rate)
    expected += stats.lognorm.logpdf(durations, DURATION_SIGMA, scale=program.lapse_seconds)
    assert densities[durations < LONGEST] == approx(expected[durations < LONGEST])
    assert nominal_lapse(library_program("drunk"), 1, 2, 0) is None


def test_a_style_has_one_name():
    assert parse_style(" Distracted + DRUNK+aggressive") == "aggressive+drunk+distracted"
    assert [parse_style(style) for style in STYLES] == list(STYLES)


@pytest.mark.parametrize(
    ("text", "shares"),
    [
        ("drunk", {"drunk": 1.0}),
        ("drunk+aggressive=1,normal=4", {"aggressive+drunk": 0.2, "normal": 0.8}),
        (" Normal = 0.5; cautious=0; normal=1; drunk=.5, ", {"normal": 0.75, "drunk": 0.25}),
        (
            "mixed=3,normal=1",
            dict.fromkeys(["fatigued+distracted", "aggressive+drunk", "cautious+distracted", "normal"], 0.25),
        ),
    ],
)
def test_a_mix_gives_its_shares_exactly(text, shares):
    mix = parse_traffic(text)
    assert dict(zip(mix.names, mix.shares, strict=True)) == approx(shares)
    for seed in range(5):
        sampler = ActorSampler(EpisodeSettings(traffic=text, vehicles=40, seed=seed))
        for first in (1, 41):
            assert Counter(map(sampler.style, range(first, first + 40))) == {
                s: round(40 * p) for s, p in shares.items()
            }


def test_a_rare_style_gets_its_share_across_seeds():
    samplers = [
        ActorSampler(EpisodeSettings(traffic="normal=98,drunk=2", vehicles=10, seed=seed)) for seed in range(500)
    ]
    assert np.mean([sampler.style(actor) == "drunk" for sampler in samplers for actor in range(1, 11)]) == approx(
        0.02, abs=0.005
    )


def test_a_fleet_gives_its_shares_whatever_the_traffic():
    calm, wild = (ActorSampler(EpisodeSettings(fleet="car=3,Truck=1", traffic=mix)) for mix in ("normal", "mixed"))
    bodies = [calm.body(actor) for actor in range(1, 1001)]
    assert np.mean([body.kind == "truck" for body in bodies]) == approx(0.25, abs=0.04)
    assert bodies == [wild.body(actor) for actor in range(1, 1001)]


@pytest.mark.parametrize(
    ("parse", "text", "words"),
    [
        (parse_traffic, "agressive", "'agressive'.*aggressive"),
        (parse_traffic, "normal=1,drunk+distracetd=2", "'distracetd'.*distracted"),
        (parse_traffic, "drunk+fatigued", "two traits of the physiology layer"),
        (parse_traffic, "normal=-1", "'-1'"),
        (parse_traffic, "normal=nan", "'nan'"),
        (parse_traffic, "normal=0", "is zero"),
        (parse_traffic, "", "Unknown style ''"),
        (parse_fleet, "truk", "'truk'.*truck"),
        (parse_fleet, "pedestrian", "'pedestrian'"),
    ],
)
def test_a_bad_mix_is_refused(parse, text, words):
    with pytest.raises(InputError, match=words):
        parse(text)
