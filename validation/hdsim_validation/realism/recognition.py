"""Style recognition, as in the HDSim paper: how well a classifier tells styles apart from trajectories alone."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from hdsim.errors import InputError
from hdsim.jit import Floats, Ints, Table
from hdsim.roads.tables import Roads
from hdsim_sim.hooks import TraceCollector
from hdsim_sim.running import RunningEpisode
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec

CLASSES = ("normal", "aggressive", "cautious", "distracted", "fatigued")  # the paper's four, and normal
SECONDS, VEHICLES = 600.0, 30
LEAST_SECONDS = 40.0  # of steady driving, for a trajectory to count
CRUISING = 6.0  # m/s
MANOEUVRE = 2.0  # s around an indicator or a junction, in which the place in the lane says nothing
SPOT, LEAST_PASSING = 8.0, 25  # m of road in a spot, and the rows that it needs for a mean
FREE = 3.0  # s of gap, above which a vehicle is unhindered
NEIGHBOURS = 5  # in one lane, among whom a leader is looked for
PENALTY = 1e-2

_READ = ("tick", "lane", "x", "y", "heading", "speed", "length")


def _leaders(rows: Table) -> tuple[Floats, Floats]:
    """For each row, the gap to whoever is next in its lane, or infinity, and that one's speed."""
    tick, lane, x, y, heading, speed, length = (rows[name].copy() for name in _READ)
    gaps, speeds, order = np.full(len(rows), np.inf), np.zeros(len(rows)), np.lexsort((lane, tick))
    for step in range(1, NEIGHBOURS + 1):
        one, two = order[:-step], order[step:]
        together = (tick[one] == tick[two]) & (lane[one] == lane[two])
        for own, other in ((one[together], two[together]), (two[together], one[together])):
            ahead = (x[other] - x[own]) * np.cos(heading[own]) + (y[other] - y[own]) * np.sin(heading[own])
            gap = ahead - 0.5 * (length[own] + length[other])
            nearer = (gap > 0.0) & (gap < gaps[own])
            gaps[own[nearer]], speeds[own[nearer]] = gap[nearer], speed[other[nearer]]
    return gaps, speeds


def _relative_to_others(rows: Table, gaps: Floats) -> tuple[Floats, Floats]:
    """Each row's speed and lane offset, relative to the mean of those who pass the same spot unhindered."""
    spots = (rows["lane"].astype(np.int64) << 40) + ((rows["x"] // SPOT).astype(np.int64) << 20) + rows["y"] // SPOT
    spot, speed = np.unique(spots, return_inverse=True)[1], rows["speed"]
    free = (speed > CRUISING) & (gaps > FREE * speed) & (rows["indicator"] == 0)
    count = np.bincount(spot, free)[spot]
    usual_speed, usual_offset = (
        np.bincount(spot, free * each)[spot] / np.maximum(count, 1) for each in (speed, rows["d"])
    )
    known = count >= LEAST_PASSING
    return np.where(known & free, speed / np.maximum(usual_speed, 1.0), np.nan), rows["d"] - usual_offset * known


def _percentiles(values: Floats, *shares: float) -> list[float]:
    return np.percentile(values, shares).tolist() if len(values) else [np.nan] * len(shares)


def _features(roads: Roads, rows: Table, columns: Floats, dt: float) -> list[float] | None:
    """One vehicle's features, from its motion, its leader's and the map. NaN where it never had the occasion."""
    gaps, leader_speeds, shares, offsets = columns
    lanes, speed, margin = roads.lanes[rows["lane"]], rows["speed"].astype(float), round(MANOEUVRE / dt)
    busy = (rows["indicator"] != 0) | (lanes["junction"] >= 0) | rows["wrecked"]
    steady = (np.convolve(busy, np.ones(2 * margin + 1))[margin:][: len(rows)] == 0) & (speed > CRUISING)
    if steady.sum() * dt < LEAST_SECONDS:
        return None
    of_limit = speed / roads.points["limit"][lanes["first_point"] + lanes["point_count"] // 2]
    features = _percentiles(of_limit[steady], 75, 95) + _percentiles(shares[np.isfinite(shares)], 50, 75)
    following = (speed > 3.0) & (gaps < 3.5 * speed + 5.0) & (np.abs(leader_speeds - speed) < 1.0) & ~busy
    features += np.log(_percentiles(gaps[following] / (speed[following] + 2.0), 10, 50)).tolist()
    features += _percentiles(rows["accel"][speed > 1.0], 1, 5) + _percentiles(np.abs(np.diff(rows["accel"])), 99)
    left_behind = (speed < 0.1) & (gaps < 10.0) & (leader_speeds > 0.3) & ~rows["wrecked"]
    edges = np.flatnonzero(np.diff(left_behind, prepend=False, append=False))
    features += _percentiles(np.minimum(dt * (edges[1::2] - edges[::2]), 4.0), 25, 75)
    # After a look away the wheel is snatched back, which shows on any road as a leap in the rate of turning.
    leaps = np.abs(np.diff(np.unwrap(rows["heading"]), 3, prepend=[rows["heading"][0]] * 3))[steady] * speed[steady]
    features += np.log(np.add(_percentiles(leaps, 50, 90, 97, 99.5), 1e-6)).tolist()
    drift, looseness = np.gradient(rows["d"], dt), np.clip(speed, 1.0, 13.0)  # people wander less at low speed
    for values in (offsets - np.median(offsets[steady]), drift):
        features += np.log(np.add(_percentiles(np.abs(values / looseness)[steady], 50, 85, 95, 99), 1e-5)).tolist()
    return features


def trajectories(map_source: str, seed: int) -> tuple[Floats, Ints]:
    """The features and the class of each driver of one run, in which all the classes share the road.

    Roads differ more than drivers do, so each feature is standardised among the drivers of the run.
    """
    mix = ",".join(CLASSES)
    settings = EpisodeSettings(map=map_source, traffic=mix, vehicles=VEHICLES, seed=seed, duration=SECONDS)
    with RunningEpisode(EpisodeSpec(settings)) as episode:
        episode.play(episode.last_tick, [trace := TraceCollector()])
    simulation, rows = episode.simulation, trace.rows()
    rows = rows[rows["lane"] >= 0]
    (gaps, speeds), ids, found, classes = _leaders(rows), rows["id"].copy(), [], []
    measures = np.array([gaps, speeds, *_relative_to_others(rows, gaps)])
    for actor in np.unique(ids).tolist():
        own = np.flatnonzero(ids == actor)
        if features := _features(simulation.roads, rows[own], measures[:, own], settings.dt):
            found.append(features)
            classes.append(CLASSES.index(simulation.styles[actor]))
    columns = np.array(found).T
    centres = [_percentiles(column[np.isfinite(column)], 50) for column in columns]
    centred = np.nan_to_num(columns - centres).T
    return centred / (centred.std(axis=0) + 1e-9) if found else centred, np.array(classes, np.int32)


def _stacked(runs: Sequence[tuple[Floats, Ints]], classes: Sequence[str]) -> tuple[Floats, Ints]:
    """The drivers of those classes, numbered by their place among them."""
    rows = [(x, classes.index(CLASSES[y])) for run in runs for x, y in zip(*run, strict=True) if CLASSES[y] in classes]
    if not rows:
        raise InputError(f"No driver drove steadily for {LEAST_SECONDS:g} s on that map. Name a larger one with --map.")
    return np.array([x for x, _ in rows]), np.array([y for _, y in rows])


def f1_scores(
    training: Sequence[tuple[Floats, Ints]], test: Sequence[tuple[Floats, Ints]], classes: Sequence[str]
) -> dict[str, float]:
    """The F1 score of each class, by a multinomial logistic regression."""
    (known, labels), (unknown, truth), count = _stacked(training, classes), _stacked(test, classes), len(classes)
    mean, scale, targets = known.mean(axis=0), known.std(axis=0) + 1e-9, np.eye(count)[labels]
    known, unknown = (np.column_stack([(x - mean) / scale, np.ones(len(x))]) for x in (known, unknown))

    def loss(flat: Floats) -> tuple[float, Floats]:
        logs = log_softmax(known @ flat.reshape(-1, count), axis=1)
        slope = known.T @ (np.exp(logs) - targets) / len(known)
        return -(logs * targets).sum() / len(known) + PENALTY * flat @ flat, slope.ravel() + 2.0 * PENALTY * flat

    weights = minimize(loss, np.zeros(known.shape[1] * count), jac=True).x.reshape(-1, count)
    named = (unknown @ weights).argmax(axis=1)
    return {
        name: float(2 * np.sum((named == n) & (truth == n)) / max(np.sum(named == n) + np.sum(truth == n), 1))
        for n, name in enumerate(classes)
    }
