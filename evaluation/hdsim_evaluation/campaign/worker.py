"""The part of a campaign that runs in each worker process."""

import traceback
from pathlib import Path

from hdsim_scenarios.episode import run_episode

from hdsim.errors import InputError
from hdsim.routes.route import Route
from hdsim_scenarios.settings import EpisodeSettings


class EpisodeWorker:
    def run(self, settings: EpisodeSettings, route: Route, folder: Path, maps_folder: Path) -> str | None:
        """Save one episode. Returns the traceback if the simulator failed."""
        try:
            run_episode(settings, route, folder, maps_folder)
        except (InputError, OSError):
            raise  # bad input or a full disk would fail every episode, so the campaign stops
        except Exception:
            return traceback.format_exc()
        return None
