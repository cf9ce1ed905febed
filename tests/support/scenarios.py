"""Running scenario files without saving much."""

from hdsim_scenarios.episode import run_episode
from hdsim_scenarios.scenario.loaders import load_scenario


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
