"""Running scenario files without saving much."""

from hdsim_scenarios.loaders import load_scenario
from hdsim_sim.episode import run_episode


def saved(folder, text, name="s.yaml"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


def take(scenario, **flags):
    source = load_scenario(scenario)
    return source.take(source.settings(flags))


def played(scenario, folder, **flags):
    """The content of episode.json."""
    settings, route, staging = take(scenario, **{"record": False} | flags)
    return run_episode(settings, route, folder / "episode", staging=staging)
