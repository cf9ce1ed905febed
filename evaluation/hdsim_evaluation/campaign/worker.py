"""The part of a campaign that runs in each worker process."""

import traceback
from pathlib import Path

from hdsim.errors import InputError
from hdsim.files import write_json
from hdsim.recording.episode import SUMMARY_FILE, Episode
from hdsim.routes.route import Route
from hdsim_scenarios.episode import run_episode
from hdsim_scenarios.report.collisions import stack_collisions
from hdsim_scenarios.results_folder import RECORDING_FILES
from hdsim_scenarios.settings import EpisodeSettings


class EpisodeWorker:
    def run(self, settings: EpisodeSettings, route: Route, folder: Path, maps_folder: Path) -> str | None:
        """Save one episode. Returns the traceback if the simulator failed."""
        try:
            run_episode(settings.model_copy(update={"record": True}), route, folder, maps_folder)
            if not settings.record:
                _keep_recording_only_of_a_failure(Episode(folder))
        except (InputError, OSError):
            raise  # bad input or a full disk would fail every episode, so the campaign stops
        except Exception:
            return traceback.format_exc()
        return None


def _keep_recording_only_of_a_failure(episode: Episode) -> None:
    """Failures are listed and drawn from their recordings, so a campaign cannot do without those."""
    if not stack_collisions(episode):
        episode.summary["settings"]["record"], episode.summary["map"]["file"] = False, None
        write_json(episode.folder / SUMMARY_FILE, episode.summary)
        for name in RECORDING_FILES:
            (episode.folder / name).unlink(missing_ok=True)
