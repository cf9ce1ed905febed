"""Recorded leaders, followed by simulated drivers."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from hdsim.errors import InputError
from hdsim_drivers.controller.constants import Constants
from hdsim_drivers.perception.edits import ARMS_LENGTH
from hdsim_drivers.perception.program import BOUNDS, Program
from hdsim_drivers.styles.population import DISTANCE_PLACE
from hdsim_evaluation.calibration.leader_trials import FollowingTest, drive_trials
from hdsim_evaluation.calibration.pairs import Pair, read_pairs, write_pairs
from hdsim_evaluation.calibration.tuning import USUAL, Tuning
from hdsim_sim.flags import settings_from_flags
from hdsim_sim.written_styles.style_set import gather_styles

DT = 0.1  # s
LIMIT_KMH = 130  # the same for every pair, since a limit taken from the leader's speeds would foretell them

# How a first row is read.
TRUST = 3.6  # for each unit of the population's spread
CRAWL = 4.0  # m/s at which it is trusted about half
SETTLING = 0.1  # s/m; a gap that is opening will end up longer
LEAST_GAP = 0.6  # m


def suited_to_first_row(pair: Pair, program: Program) -> Program:
    """A follower who starts far behind is likely to be one who sees gaps as shorter than they are.

    The first row stands in for the draw between drivers. It says little at a crawl, where gaps are all alike.
    """
    edits = list(program.baseline)
    if len(edits) <= DISTANCE_PLACE or (edit := edits[DISTANCE_PLACE]).kind != "distance":
        return program
    speed, (low, high) = max(float(pair.v_follower[0]), 0.0), BOUNDS["distance"]
    usual = Constants.standstill_gap + Constants.time_gap * speed - ARMS_LENGTH + LEAST_GAP
    implied = math.log(usual / max(pair.gap[0] - ARMS_LENGTH, 1.0)) - SETTLING * (pair.v_leader[0] - speed)
    trust = TRUST * edit.spread * (speed + 1.0) / (speed + 1.0 + CRAWL)
    amount = (1.0 + edit.amount) * math.exp(trust * implied) - 1.0
    edits[DISTANCE_PLACE] = edit.model_copy(update={"amount": min(max(amount, low), high), "spread": 0.0})
    return program.model_copy(update={"baseline": tuple(edits)})


def replace_followers(
    pairs: Sequence[Pair], traffic: str, seed: int, tuning: Tuning = USUAL, suited: bool = True
) -> list[Pair]:
    """Of each recorded follower, only the first row is used: to start from, and if `suited`, to pick its driver."""
    times = [np.round(pair.t - pair.t[0], 6) for pair in pairs]
    ticks = [np.round(DT * np.arange(math.ceil(round(t[-1] / DT, 6)) + 1), 6) for t in times]
    trials = [
        FollowingTest(
            pair.gap[0],
            max(pair.v_follower[0], 0.0),
            np.maximum(np.interp(at, t, pair.v_leader), 0.0),
            partial(suited_to_first_row, pair) if suited else None,
        )
        for pair, t, at in zip(pairs, times, ticks, strict=True)
    ]
    drives = drive_trials(trials, traffic, LIMIT_KMH, seed, DT, tuning)
    return [
        replace(pair, gap=np.interp(t, at, drive.gap), v_follower=np.interp(t, at, drive.speed))
        for pair, t, at, drive in zip(pairs, times, ticks, drives, strict=True)
    ]


def refuse_overwriting(out: Path, sources: Iterable[Path], overwrite: bool) -> None:
    if out.is_dir():
        raise InputError(f"--out '{out}' is a folder; it should name a file.")
    if out.exists() and any(map(out.samefile, sources)):
        raise InputError(f"--out '{out}' is the file that is read. Choose another.")
    if out.is_file() and out.stat().st_size and not overwrite:
        raise InputError(f"--out '{out}' already exists. Choose another file, or add --overwrite.")


def follow_file(
    source: Path,
    out: Path,
    traffic: str = "everyday",
    seed: int = 0,
    overwrite: bool = False,
    columns: Iterable[str] = (),
) -> list[Pair]:
    """What `hdsim follow` does."""
    style_set = gather_styles(settings_from_flags({"traffic": traffic, "seed": seed}))
    recorded = read_pairs(source, columns)
    refuse_overwriting(out, [source], overwrite)
    simulated = replace_followers(recorded.pairs, traffic, seed, Tuning(programs=style_set.programs))
    write_pairs(out, recorded, simulated)
    return simulated
