"""Maps for the traffic studies, made by SUMO: netgenerate's networks, and netconvert's exports of its own examples."""

import subprocess
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from hdsim.errors import missing_extra

_WALKS = "--sidewalks.guess --crossings.guess"
_RANDOM = "--rand --rand.iterations 30 --rand.min-distance"

# netgenerate's flags, by the name of the map. Whatever is not named keeps SUMO's default, such as its U-turns.
GENERATED = {
    "grid": "--grid --grid.number 4",
    "grid-lights": f"--grid --grid.number 4 --grid.length 120 -j traffic_light -L 2 {_WALKS}",
    "grid-short-blocks": "--grid --grid.number 5 --grid.length 45 --no-turnarounds",
    "grid-open": f"--grid --grid.number 3 --grid.length 150 --grid.attach-length 100 {_WALKS}",
    "grid-turn-lanes": "--grid --grid.number 3 --grid.length 200 -L 2 --turn-lanes 1 --tls.guess",
    "grid-left-hand": f"--grid --grid.number 4 --lefthand {_WALKS}",
    "grid-narrow": "--grid --grid.number 4 --grid.length 80 --default.lanewidth 2.75 -S 8.33 -j right_before_left",
    "spider": "--spider --spider.arm-number 6 --spider.circle-number 3 --spider.space-radius 80",
    "spider-lights": f"--spider --spider.arm-number 5 --spider.circle-number 2 -L 2 -j traffic_light {_WALKS}",
    "spider-ring": "--spider --spider.arm-number 8 --spider.circle-number 2 --spider.omit-center --no-turnarounds",
    "random": f"{_RANDOM} 100 --seed 1",
    "random-short": f"{_RANDOM} 40 --rand.max-distance 120 --seed 2 {_WALKS}",
    "random-lanes": f"{_RANDOM} 100 --seed 3 -L 3 --random-lanenumber --tls.guess",
    "random-one-way": f"{_RANDOM} 80 --seed 4 --bidi-probability 0.6 --random-priority",
    "random-fast": f"{_RANDOM} 200 --rand.max-distance 400 --seed 5 -S 22.2 --no-turnarounds",
}
# Networks that come with SUMO, under tools/game. Most are real places, from OpenStreetMap.
CONVERTED = {
    "a10-interchange": "A10KW/osm.net.xml",
    "braunschweig": "bs3d/bs.net.xml",
    "braunschweig-crossing": "fokr_bs_demo/fokr_bs.net.xml.gz",
    "ingolstadt": "fkk_in/ingolstadt.net.xml.gz",
    "berlin-adlershof": "DRT/osm.net.xml",
    "corridor": "corridor/corridor.net.xml",
    "ramp": "ramp/ramp.net.xml",
    "square": "square/square.net.xml",
}


def generate_maps(folder: Path) -> list[Path]:
    """Write the maps into a folder, as OpenDRIVE."""
    spec = find_spec("sumo")
    if not (spec and spec.origin):
        raise missing_extra("Generating maps", "bench")
    sumo = Path(spec.origin).parent
    folder.mkdir(parents=True, exist_ok=True)

    def run(program: str, *words: str | Path) -> None:
        subprocess.run([sumo / "bin" / program, *words, "--xml-validation", "never"], capture_output=True, check=True)

    with TemporaryDirectory() as scratch:
        networks = {name: sumo / "tools/game" / file for name, file in CONVERTED.items()}
        for name, flags in GENERATED.items():
            networks[name] = Path(scratch, f"{name}.net.xml")
            run("netgenerate", *flags.split(), "-o", networks[name])
        for name, network in networks.items():
            run("netconvert", "-s", network, "--opendrive-output", folder / f"{name}.xodr")
    return [folder / f"{name}.xodr" for name in networks]
