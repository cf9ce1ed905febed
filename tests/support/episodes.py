"""Running an episode into a folder."""

from pathlib import Path

from hdsim_evaluation.findings import add_causes, make_findings
from hdsim_sim.episode import simulate
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_viewer.page.episode_page import write_episode_report


def run_and_save(spec, folder, **options):
    """The content of episode.json."""
    record = simulate(spec, **options)
    record.save(folder)
    return record.summary


def write_findings(episode, **more):
    findings = make_findings(episode, **more)
    episode.save_findings(episode.folder)
    return findings


def explain_failure(folder, number):
    add_causes(episode := SavedEpisode(folder), [number])
    episode.save_findings(folder)


def write_page_of(folder, path):
    """A saved episode's page, written to `path` so that its folder stays as it is."""
    write_episode_report(SavedEpisode(folder), Path(path).parent)
    Path(path).with_name("report.html").rename(path)
