"""What a study is asked to do."""

from dataclasses import dataclass
from pathlib import Path

from hdsim_evaluation.calibration.following import USUAL, Tuning


@dataclass(frozen=True)
class Options:
    seed: int = 0
    quick: bool = False
    workers: int = 1
    overwrite: bool = False
    tuning: Tuning = USUAL  # following, capacity, traits and step
    # The registry says which study takes which of the rest.
    pairs: tuple[Path, ...] = ()
    programs: tuple[Path, ...] = ()
    maps: Path | None = None
    km: float | None = None
    map: str = "town"
    llm: str | None = None

    def seeds(self, count: int) -> list[int]:
        """One for each repeat. Studies with different seeds share none."""
        return [(self.seed * 1_000_003 + repeat) % 2**63 for repeat in range(count)]
