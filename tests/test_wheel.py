from pathlib import Path
from zipfile import ZipFile

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_file_of_all_six_packages(tmp_path):
    packages = [ROOT / "hdsim", *(path.parent for path in ROOT.glob("*/hdsim_*/__init__.py"))]
    sources = {
        path.relative_to(package.parent).as_posix()
        for package in packages
        for path in package.rglob("[!.]*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert len(packages) == 6
    assert shipped == sources
    assert {"hdsim_scenarios/report/templates/page.css", "hdsim_evaluation/report/templates/campaign.html"} <= shipped
