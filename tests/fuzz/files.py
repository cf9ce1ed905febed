"""The readers of files, each followed as far as a bad number could go. They run in a copy of the stored examples."""

import json
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from fuzz.maps import sampler
from fuzz.mutations import damaged
from fuzz.openscenario import write_samples
from hdsim.errors import InputError
from hdsim.io.xml_input import read_xml_text
from hdsim.roads.build.compiler import compile_map
from hdsim.roads.builtin import builtin_opendrive
from hdsim.roads.footways.crossings import footways_of
from hdsim.roads.load import load_map
from hdsim.routes.generate import generate_routes
from hdsim.routes.select import select_routes
from hdsim_agents_lab.director.env import DirectorEnv
from hdsim_agents_lab.director.saved import SavedDirector
from hdsim_agents_lab.monitor.model import load_monitor
from hdsim_drivers.styles.style import read_style
from hdsim_evaluation.calibration.following import follow_file
from hdsim_evaluation.cases.shrinking import shrink
from hdsim_evaluation.metrics.results_file import score_results
from hdsim_evaluation.regression.compare import compare
from hdsim_evaluation.report.leaderboard import export_results
from hdsim_scenarios.loaders import load_scenario
from hdsim_sim.hooks import Lapses, Script, play
from hdsim_sim.replay import replay
from hdsim_sim.running import populate
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import intervention_from_json, intervention_to_json
from hdsim_viewer.export.api import export
from support.episodes import write_findings, write_page_of
from support.formats import resume_campaign
from support.openscenario import episode_of

LONGEST_MESSAGE = 2000
READERS = {}  # by name: the usual number of inputs, and a context that yields the attempt


def reader(count, *patterns, first=lambda: None):
    """One of the files is damaged for each input. The function must raise `InputError`, or assert what is sane.

    A count below one half keeps a reader that is slow to start for longer runs.
    """

    def register(read):
        @contextmanager
        def opened():
            first()
            sound = {path: path.read_bytes() for pattern in patterns for path in sorted(Path().glob(pattern))}

            def attempt(random):
                for path, content in sound.items():
                    path.write_bytes(content)
                if random is None:
                    for path in {path.parent: path for path in sound}.values():
                        read(path)
                    return True
                path = random.choice(list(sound))
                path.write_bytes(damaged(random, sound[path], path.suffix))
                try:
                    read(path)
                except InputError as error:
                    message = str(error)
                    assert path.parts[0] in message, f"the file is not named: {message}"
                    assert message.isprintable() and len(message) < LONGEST_MESSAGE, f"unfit to print: {message}"
                    return False
                return True

            yield attempt

        READERS[read.__name__] = count, opened

    return register


def assert_finite(*tables):
    for table in tables:
        for name in table.dtype.names or ():
            assert np.isfinite(table[name]).all(), f"'{name}' is not finite"


def assert_json(document):
    json.dumps(document, allow_nan=False, ensure_ascii=False).encode()


def drive(simulation, *hooks):
    play(simulation, [*hooks, Lapses()], round(3.0 / simulation.settings.dt))
    actors = simulation.world.actors
    assert all(np.isfinite(actors[name]).all() for name in ("x", "y", "heading", "speed")), "an actor is lost"


def each_of(*steps):
    """One command's refusal must not hide another's fault."""
    refusals = []
    for step in steps:
        try:
            step()
        except InputError as error:
            refusals.append(error)
    if refusals:
        raise refusals[0]


def _write_maps():
    Path("sampler.xodr").write_text(sampler())
    Path("ring.xodr").write_text(builtin_opendrive("roundabout"))


@reader(15, "sampler.xodr", "crossroads.xodr", "ring.xodr", first=_write_maps)
def opendrive(path):
    road_map = compile_map(read_xml_text(path), str(path), "auto")
    footways = footways_of.__wrapped__(road_map)
    assert_finite(*road_map.roads, *footways)
    with suppress(InputError):  # a map may be sound and too small
        [route] = generate_routes(road_map, 1, 0)
        assert np.isfinite(route.points).all()
        settings = EpisodeSettings(
            vehicles=4, pedestrians=2 * bool(len(footways.nodes)), stack="basic", traffic="mixed"
        )
        populate(simulation := Simulation(road_map, settings, route))
        drive(simulation)


@reader(60, "routes.xml")
def routes(path):
    for _, route in select_routes("crossroads.xodr", str(path), "auto", 0):
        assert np.isfinite(route.points).all() and route.length > 0


@reader(200, "leaderboard.json")
def leaderboard_results(path):
    assert_json(scored := score_results(path, "2.1"))
    assert 0 <= scored["mean_score"] <= 100


@reader(40, "scenario.yaml", "cases/*.yaml")
def scenarios(path):
    source = load_scenario(path)
    spec = source.episode(source.settings({"stack": "basic"}))
    settings, route = spec.settings, spec.route
    simulation = Simulation(load_map(settings.map, settings.signals), settings, route, programs=spec.programs)
    (script := Script(spec.timeline)).before(simulation)
    drive(simulation, script, *spec.hooks(simulation))


@reader(40, "openscenario/test.xosc", "openscenario/variation.xosc", first=write_samples)
def storyboards(path):
    record = episode_of(path, duration=3)
    assert_json(record.summary)
    assert all(np.isfinite(record.trajectories()[name].to_numpy()).all() for name in ("x", "y", "heading", "speed"))
    for done in record.timeline:
        assert intervention_from_json(intervention_to_json(done)).tick == done.tick


@reader(150, "style.json", "calibration.json")
def styles(path):
    assert_json(read_style(path).model_dump())


@reader(25, "pairs.csv")
def pairs(path):
    for pair in follow_file(path, Path("followed.csv"), overwrite=True):
        assert np.isfinite([pair.gap, pair.v_follower]).all()


def _open_episode(path):
    folder = path.parent
    each_of(
        lambda: assert_json(replay(folder)),
        lambda: export(folder, out="out.csv", overwrite=True),
        lambda: write_page_of(folder, Path("out.html")),
        lambda: folder.name == "traffic" or export_results(folder, "out.json", overwrite=True),
        lambda: folder.name == "traffic" or write_findings(SavedEpisode(folder)),
    )


@reader(
    10, "episode/*.json*", "episode/*.gz", "traffic/e*.json*", "traffic/timeline.json", "carla_episode/episode.json"
)
def episode_documents(path):
    _open_episode(path)


@reader(8, "episode/*.parquet", "traffic/trajectories.parquet", "carla_episode/readings.parquet")
def episode_tables(path):
    _open_episode(path)


@reader(0.4, "episode/*.json*", "episode/lights.parquet", "traffic/t*")
def openscenario(path):
    export(path.parent, out="out.xosc", overwrite=True)


@reader(3, "episode/*.json*", "episode/controls.parquet")
def shrinking(path):
    shutil.rmtree("shrunk", ignore_errors=True)
    assert_json(shrink("episode", stack="stack.py:Blind", workers=1, out="shrunk"))


@reader(
    100,
    "*campaign/campaign.json",
    "search/campaign.json",
    first=lambda: shutil.copytree(".", "sound", dirs_exist_ok=True),
)
def campaigns(path):
    each_of(
        lambda: assert_json(compare(path.parent, f"sound/{path.parent}")),
        lambda: assert_json(compare(f"sound/{path.parent}", path.parent)),
        lambda: export_results(path.parent, "out.json", overwrite=True),
    )


def _begin_again():
    shutil.rmtree("campaign")
    resume_campaign()


@reader(0.4, "campaign/plan.json", "campaign/episodes/*/*.json", first=_begin_again)
def resuming(path):
    assert_json(resume_campaign().document)


@reader(100, "monitor/monitor.npz")
def monitors(path):
    network = load_monitor(str(path)).network
    [scores] = network.scores([np.ones((2, len(network.mean)))])
    assert ((scores >= 0) & (scores <= 1)).all()


@reader(30, "director/director.json")
def directors(path):
    card = SavedDirector.at(path).card
    DirectorEnv(EpisodeSettings(map="crossroads.xodr", stack="basic"), "routes.xml", card.casts[:1]).tree(0)


@reader(0.4, "director/director.safetensors")
def director_weights(path):
    SavedDirector.at(path).load()
