"""What is shipped, and how it copes with the place where it is installed. test_installs.py installs it for real."""

import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from zipfile import ZipFile

import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder

from hdsim import InputError
from hdsim.errors import require_extra
from hdsim.io.files import cache_folder
from hdsim.packages import PACKAGES

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def unpacked_wheel(tmp_path_factory):
    """Built from the source archive, as pip would."""
    folder = tmp_path_factory.mktemp("built")
    (sdist,) = SdistBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    with tarfile.open(sdist) as archive:
        archive.extractall(folder / "source", filter="data")
    (wheel,) = WheelBuilder(str(next(folder.glob("source/*")))).build(directory=str(folder), versions=["standard"])
    with ZipFile(wheel) as archive:
        archive.extractall(folder / "wheel")
    return folder / "wheel"


def files_in(packages):
    found = ((package, path) for package in packages for path in package.rglob("[!.]*") if path.is_file())
    return {path.relative_to(package.parent).as_posix() for package, path in found if "__pycache__" not in path.parts}


def test_the_wheel_holds_every_file_of_all_six_packages(unpacked_wheel):
    shipped = files_in(path for path in unpacked_wheel.iterdir() if path.suffix != ".dist-info")
    assert shipped == files_in([ROOT / "hdsim", *(path.parent for path in ROOT.glob("*/hdsim_*/__init__.py"))])
    assert {f"{package}/py.typed" for package in PACKAGES} <= shipped
    assert {".html", ".css", ".js", ".yaml", ".scenic", ".npz"} <= {Path(name).suffix for name in shipped}


def test_a_missing_extra_is_one_line():
    require_extra("--format 'x'", "export", "json")
    with pytest.raises(
        InputError, match=r"^--format 'x' needs the extra hdsim\[export\]\. Run: pip install .\.\[export\].*$"
    ):
        require_extra("--format 'x'", "export", "json", "not_installed_anywhere")


@pytest.fixture
def spare_cache(tmp_path, monkeypatch):
    """The cache that is asked for lies below a file, where not even root can write."""
    (tmp_path / "file").touch()
    monkeypatch.setenv("HDSIM_CACHE", str(tmp_path / "file" / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / f"hdsim-cache-{os.getuid()}"


def test_a_cache_that_cannot_be_written_gives_way_to_a_private_one(spare_cache):
    assert cache_folder() == spare_cache
    assert spare_cache.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("linked", [False, True])
def test_a_spare_cache_that_others_could_write_is_refused(spare_cache, tmp_path, linked):
    if linked:
        spare_cache.symlink_to(tmp_path)
    else:
        spare_cache.mkdir()
        spare_cache.chmod(0o777)
    with pytest.raises(InputError, match="Set HDSIM_CACHE"):
        cache_folder()


def modules_after(*arguments):
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from hdsim_cli.main import main; main()"
    printed = subprocess.check_output([sys.executable, "-c", script, *map(str, arguments)], text=True)
    return set(printed.splitlines()[-1].split())


def test_help_loads_nothing_heavy():
    assert not {"numpy", "pydantic", "rich.console"} & modules_after("--help")


def test_a_recorded_run_loads_neither_pandas_nor_plots(tmp_path):
    loaded = modules_after("run", "--stack", "basic", "--duration", 1, "--out", tmp_path)
    assert "pyarrow" in loaded and not {"pandas", "matplotlib", "scipy.stats", "torch"} & loaded
