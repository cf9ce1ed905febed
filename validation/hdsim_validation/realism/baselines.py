"""Baseline car-following models behind the recorded leaders: one fitted IDM for everybody, and SUMO's Krauss model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from hdsim.jit import Floats
from hdsim_evaluation.calibration.following import DT, LIMIT_KMH
from hdsim_evaluation.calibration.measures import gap_rmse
from hdsim_evaluation.calibration.pairs import Pair
from hdsim_validation.bench.simulators import netconvert, running_sumo

HARDEST_BRAKE = 9.0  # m/s²
IDM_TRIES = 120
SUMO_LENGTH, SUMO_START = 5.0, 20.0  # m: the length of SUMO's default car, and the follower's start on the road


class Idm(NamedTuple):
    """Treiber's Intelligent Driver Model."""

    time_gap: float = 1.5  # s
    standstill_gap: float = 2.0  # m
    accel: float = 1.0  # m/s²
    brake: float = 1.5  # m/s²
    speed: float = 30.0  # m/s


def _leader_speeds(pairs: Sequence[Pair]) -> Floats:
    """The leaders' speeds, (tick, pair). Each keeps its last speed until the longest pair has ended."""
    ticks = DT * np.arange(int(max(pair.t[-1] - pair.t[0] for pair in pairs) / DT) + 2)
    return np.maximum(np.column_stack([np.interp(ticks, pair.t - pair.t[0], pair.v_leader) for pair in pairs]), 0.0)


def _as_pairs(pairs: Sequence[Pair], gaps: Floats, speeds: Floats) -> list[Pair]:
    ticks = DT * np.arange(len(gaps))
    return [
        replace(pair, gap=np.interp(t, ticks, gap), v_follower=np.interp(t, ticks, speed))
        for pair, gap, speed in zip(pairs, gaps.T, speeds.T, strict=True)
        for t in [pair.t - pair.t[0]]
    ]


def idm_followers(pairs: Sequence[Pair], idm: Idm) -> list[Pair]:
    leaders = _leader_speeds(pairs)
    gaps, speeds = np.empty_like(leaders), np.empty_like(leaders)
    gaps[0], speeds[0] = [pair.gap[0] for pair in pairs], [max(pair.v_follower[0], 0.0) for pair in pairs]
    closing_scale = 0.5 / np.sqrt(idm.accel * idm.brake)
    for tick in range(len(leaders) - 1):
        gap, speed, leader = gaps[tick], speeds[tick], leaders[tick]
        wanted = idm.standstill_gap + np.maximum(speed * (idm.time_gap + (speed - leader) * closing_scale), 0.0)
        accel = idm.accel * (1.0 - (speed / idm.speed) ** 4 - (wanted / np.maximum(gap, 0.1)) ** 2)
        speeds[tick + 1] = np.maximum(speed + DT * np.maximum(accel, -HARDEST_BRAKE), 0.0)
        gaps[tick + 1] = gap + 0.5 * DT * (leader + leaders[tick + 1] - speed - speeds[tick + 1])
    return _as_pairs(pairs, gaps, speeds)


def fit_idm(pairs: Sequence[Pair]) -> Idm:
    """The parameters with the least gap RMSE."""

    def error(logs: Floats) -> float:
        return gap_rmse(pairs, idm_followers(pairs, Idm(*np.exp(logs))))

    start = np.log(Idm())
    simplex = start + np.vstack([np.zeros(len(start)), 0.3 * np.eye(len(start))])
    options = {"maxfev": IDM_TRIES, "initial_simplex": simplex}
    return Idm(*np.exp(minimize(error, start, method="Nelder-Mead", options=options).x).round(3).tolist())


def _straight_roads(folder: Path, count: int, length: float) -> Path:
    nodes = "".join(
        f'<node id="a{n}" x="0" y="{50 * n}"/><node id="b{n}" x="{length:.0f}" y="{50 * n}"/>' for n in range(count)
    )
    edges = "".join(f'<edge id="{n}" from="a{n}" to="b{n}" speed="{LIMIT_KMH / 3.6}"/>' for n in range(count))
    (folder / "n.xml").write_text(f"<nodes>{nodes}</nodes>")
    (folder / "e.xml").write_text(f"<edges>{edges}</edges>")
    netconvert(folder, "-n", "n.xml", "-e", "e.xml", "-o", "net.xml").check_returncode()
    return folder / "net.xml"


def sumo_followers(pairs: Sequence[Pair], seed: int) -> list[Pair]:
    """The pairs with SUMO's followers: Krauss's model with all the defaults, except the time step."""
    leaders = _leader_speeds(pairs)
    gaps, speeds = np.zeros_like(leaders), np.zeros_like(leaders)
    ends = [int((pair.t[-1] - pair.t[0]) / DT) + 1 for pair in pairs]
    length = DT * leaders.sum(axis=0).max() + max(pair.gap[0] for pair in pairs) + 1000.0
    flags = "--collision.action=none", "--time-to-teleport=-1"
    with (
        TemporaryDirectory() as scratch,
        running_sumo(_straight_roads(Path(scratch), len(pairs), length), DT, seed, *flags) as libsumo,
    ):
        vehicle = libsumo.vehicle
        for number, pair in enumerate(pairs):
            libsumo.route.add(str(number), [str(number)])
            ahead = SUMO_START + SUMO_LENGTH + pair.gap[0]
            for name, place, speed in (("l", ahead, leaders[0, number]), ("f", SUMO_START, pair.v_follower[0])):
                vehicle.add(f"{name}{number}", str(number))
                vehicle.moveTo(f"{name}{number}", f"{number}_0", place)  # it is put there, however close that is
                vehicle.setPreviousSpeed(f"{name}{number}", max(float(speed), 0.0))
            vehicle.setSpeedMode(f"l{number}", 0)
        for tick in range(len(leaders)):
            for number in (number for number, end in enumerate(ends) if tick <= end):
                leader, follower = f"l{number}", f"f{number}"
                gaps[tick, number] = vehicle.getLanePosition(leader) - SUMO_LENGTH - vehicle.getLanePosition(follower)
                speeds[tick, number] = vehicle.getSpeed(follower)
                vehicle.setSpeed(leader, leaders[tick : tick + 2, number].mean())
            libsumo.simulationStep()
    return _as_pairs(pairs, gaps, speeds)
