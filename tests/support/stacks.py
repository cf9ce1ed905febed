"""What a stack's handle is given."""

from functools import cache

from hdsim.jit import table
from hdsim.roads.load import load_map
from hdsim.routes.generate import generate_routes
from hdsim.stack.frame import FRAME
from hdsim_sim.settings import EgoSettings

VEHICLE = EgoSettings(wheelbase=2.8).model_dump()
CONDITIONS = {"sight": 100.0, "grip": 9.0, "signals_mode": "auto", "unlit": ()}


@cache
def town():
    road_map = load_map("town")
    return road_map, generate_routes(road_map, 1, 0)[0]


def frame(t=0.0):
    row = table(1, FRAME)[0]
    row["t"], row["ego"]["wheelbase"] = t, 2.8
    return row
