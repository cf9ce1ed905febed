"""Running scenario files without saving much."""

from hdsim_scenarios.loaders import load_scenario
from support.episodes import run_and_save


def saved(folder, text, name="s.yaml"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


def take(scenario, **flags):
    source = load_scenario(scenario)
    return source.episode(source.settings(flags))


def played(scenario, folder, **flags):
    """The content of episode.json."""
    return run_and_save(take(scenario, **{"record": False} | flags), folder / "episode")
