"""The scenarios that come with hdsim."""

from pathlib import Path

FOLDER = Path(__file__).parent / "entries"


def entries() -> dict[str, Path]:
    """Their files, by name."""
    return {path.stem: path for path in sorted(FOLDER.glob("*.yaml"))}
