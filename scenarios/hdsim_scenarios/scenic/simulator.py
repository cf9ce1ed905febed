"""The simulator that `scenic --simulate` uses."""

import os
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

from scenic.domains.driving.simulators import DrivingSimulator
from scenic.syntax.veneer import verbosePrint

from hdsim.errors import InputError
from hdsim_scenarios.scenic.maps import map_source
from hdsim_scenarios.scenic.scenes import settings_for
from hdsim_scenarios.scenic.simulation import Crashes, HdsimSimulation
from hdsim_sim.episode import simulate
from hdsim_sim.flags import settings_from_flags
from hdsim_sim.hooks import Lapses
from hdsim_sim.results_folder import REPORT_FILE, results_folder
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.warm_up import warm_up_aloud
from hdsim_viewer.page.episode_page import write_episode_report

UNTIL_SCENIC_STOPS = 1e9  # s


class HdsimSimulator(DrivingSimulator):
    """With `out`, each simulation is saved there as an episode, in the first numbered folder that is free."""

    def __init__(self, timestep: float = 0.1, out: str | os.PathLike[str] | None = None) -> None:
        super().__init__()
        self._timestep, self._out = timestep, None if out is None else Path(str(out)).expanduser()
        warm_up_aloud()
        if out is None:
            verbosePrint("To save each simulation with a page that replays it, add: --param out DIR")

    def createSimulation(self, scene: Any, *, timestep: float | None = None, **options: Any) -> HdsimSimulation:
        flags = {"map": map_source(scene.params["map"]), "seed": scene.params["hdsim_seed"]}
        flags |= {"dt": timestep or self._timestep, "duration": UNTIL_SCENIC_STOPS, "record": self._out is not None}
        settings, crashes = settings_for(scene, settings_from_flags(flags)), Crashes()
        hooks, done = [Lapses(), crashes], []

        def run_loop(engine: Simulation, tick: Callable[[], bool]) -> bool:
            done.append(HdsimSimulation(scene, engine, tick, crashes, **options))
            return False

        record = simulate(EpisodeSpec(settings, timeline=(), hooks=lambda _: hooks, run_loop=run_loop))
        if self._out is not None:
            with results_folder(_free_folder(self._out), "scenic") as folder:
                record.save(folder)
                write_episode_report(record, folder)
            verbosePrint(f"  Report: {folder / REPORT_FILE}")
        return done[0]


def _free_folder(out: Path) -> Path:
    if out.is_file():
        raise InputError(f"The parameter out, '{out}', is a file and not a folder.")
    return next(folder for number in count(1) if not (folder := out / f"{number:04d}").exists())
