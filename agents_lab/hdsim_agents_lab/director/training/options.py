"""The settings of `hdsim lab train`."""

from pydantic import Field

from hdsim_agents_lab.options import Texts
from hdsim_sim.settings import Settings

# Episodes of each stage, in full and with --quick.
SIZES = {"scouting": (4000, 3000), "episodes": (2560, 1280), "test_episodes": (300, 300)}


class TrainOptions(Settings):
    method: Texts = Field(default=["grpo"], min_length=1)
    seal: bool = False
    quick: bool = False
    seed: int = Field(default=0, ge=0, lt=2**61)
    seeds: int = Field(default=1, ge=1, le=1000)
    model: str | None = Field(default=None, min_length=1)
    recipe: Texts = Field(default=[])
    routes: int | str = 16
    scouting: int | None = Field(default=None, ge=2, le=1_000_000)
    episodes: int | None = Field(default=None, ge=1, le=10_000_000)
    test_map: str | None = Field(default=None, min_length=1)
    test_episodes: int | None = Field(default=None, ge=1, le=100_000)
    charge_training: bool = False

    def size(self, stage: str) -> int:
        return getattr(self, stage) or SIZES[stage][self.quick]
