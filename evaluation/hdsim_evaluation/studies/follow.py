"""Recorded leaders, followed by simulated drivers."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hdsim.errors import InputError
from hdsim_drivers.styles.mix import parse_traffic
from hdsim_evaluation.studies.options import USUAL, Tuning
from hdsim_evaluation.studies.pairs import Pair, read_pairs, write_pairs
from hdsim_evaluation.studies.rig import Trial, drive_trials
from hdsim_scenarios.flags import settings_from_flags

DT = 0.1  # s
LIMIT_KMH = 130  # the same for every pair, since a limit taken from the leader's speeds would foretell them


def replace_followers(pairs: Sequence[Pair], traffic: str, seed: int, tuning: Tuning = USUAL) -> list[Pair]:
    """Of each recorded follower, only the first gap and the first speed are used."""
    times = [np.round(pair.t - pair.t[0], 6) for pair in pairs]
    ticks = [np.round(DT * np.arange(math.ceil(round(t[-1] / DT, 6)) + 1), 6) for t in times]
    trials = [
        Trial(pair.gap[0], max(pair.v_follower[0], 0.0), np.maximum(np.interp(at, t, pair.v_leader), 0.0))
        for pair, t, at in zip(pairs, times, ticks, strict=True)
    ]
    drives = drive_trials(trials, traffic, LIMIT_KMH, seed, DT, tuning)
    return [
        replace(pair, gap=np.interp(t, at, drive.gap), v_follower=np.interp(t, at, drive.speed))
        for pair, t, at, drive in zip(pairs, times, ticks, drives, strict=True)
    ]


def follow_file(
    source: Path, out: Path, traffic: str = "everyday", seed: int = 0, overwrite: bool = False
) -> list[Pair]:
    """What `hdsim follow` does."""
    parse_traffic(settings_from_flags({"traffic": traffic, "seed": seed}).traffic)
    recorded = read_pairs(source)
    if out.is_dir():
        raise InputError(f"--out '{out}' is a folder; it should name a CSV file.")
    if out.exists() and out.samefile(source):
        raise InputError(f"--out '{out}' is the file that is read. Choose another.")
    if out.is_file() and out.stat().st_size and not overwrite:
        raise InputError(f"--out '{out}' already exists. Choose another file, or add --overwrite.")
    simulated = replace_followers(recorded.pairs, traffic, seed)
    write_pairs(out, recorded, simulated)
    return simulated
