"""Reconstructs what drivers perceived in a recorded episode, by replaying it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hdsim.jit import Floats, Table
from hdsim.roads.tables import Roads
from hdsim_drivers.pool import DRIVER
from hdsim_sim.hooks import play
from hdsim_sim.record import EpisodeRecord
from hdsim_sim.replay import blank_simulation, recorded_script

BOX = ("x", "y", "heading", "length", "width", "speed")
LANE_POINTS = 9
LANE_SECONDS = 2.0  # of driving, over which the lane ahead is traced
SHORTEST_LANE = 14.0  # m


@dataclass(frozen=True)
class Perceived:
    """One driver's scene at each of n ticks. Numbers are NaN where the driver was not at the wheel."""

    position: Floats  # (n, 2) where it truly was
    speed: Floats  # its own speed, as it perceived it
    eyes_off: Table  # bool
    boxes: dict[int, Floats]  # by id, (n, 6) in the order of BOX; NaN while that actor is not in the scene
    overlooked: dict[int, Table]  # by id, bool: it was in plain view, and an edit took it out of the scene
    sign: Table  # SIGN: the nearest light or sign on its way. Its lane is -1 if there is none
    lane: Floats  # (n, LANE_POINTS, 2) the centre of the lane ahead, as it seemed
    lane_offset: Floats  # m by which the lane seemed to lie to the left


def replay_perception(episode: EpisodeRecord, wanted: Sequence[tuple[int, Sequence[int]]]) -> list[Perceived | None]:
    """What each (actor, rising ticks) perceived, from one replay. None for an actor without a driver, as the ego."""
    simulation, script = blank_simulation(episode), recorded_script(episode)
    pool, dt = simulation.pool, simulation.settings.dt
    # Records are copied as bytes, since numpy would go field by field.
    live = pool.drivers.view(np.uint8).reshape(len(pool.drivers), -1)
    due = defaultdict(list)
    for number, (_, ticks) in enumerate(wanted):
        for step, tick in enumerate(ticks):
            due[tick].append((number, step))
    copies: dict[int, Table] = {}  # they are large, so each is read as soon as it is full
    found: list[Perceived | None] = [None] * len(wanted)
    for tick in sorted(due):
        # The scene of a tick is made in the step that leaves it.
        play(simulation, [script], min(tick + 1, episode.summary["ticks"]))
        for number, step in due[tick]:
            actor, ticks = wanted[number]
            if step == 0:
                copies[number] = np.zeros((len(ticks), DRIVER.itemsize), np.uint8)
            slot = simulation.backend.slot_of(actor)
            if slot is not None and pool.driver_id[slot] == actor:
                copies[number][step] = live[slot]
            if step == len(ticks) - 1:
                drivers = copies.pop(number).view(DRIVER)[:, 0]
                found[number] = _read(simulation.roads, drivers, np.asarray(ticks) * dt, dt)
    return found


def _read(roads: Roads, drivers: Table, times: Floats, dt: float) -> Perceived | None:
    scene, perception, steps = drivers["scene"], drivers["perception"], np.arange(len(drivers))
    age = times - scene["t"]
    # A crash ends a driver's perceiving, so the scene of the tick before stands for that of the impact.
    driving = (drivers["controller"]["path"]["count"] > 0) & (age < 1.5 * dt)
    if not driving.any():
        return None
    blank = np.where(driving, 0.0, np.nan)
    boxes = _boxes(scene["objects"], np.where(driving, scene["count"], 0), times)
    looks = perception["looks"]
    in_view = looks["objects"]["id"][steps, perception["current"]]
    counts = np.where(driving, looks["count"][steps, perception["current"]], 0)
    in_view = np.where(np.arange(in_view.shape[1]) < counts[:, None], in_view, -1)
    overlooked = {}
    for actor in np.unique(in_view[in_view >= 0]).tolist():
        missed = (in_view == actor).any(axis=1) & (np.isnan(boxes[actor][:, 0]) if actor in boxes else True)
        if missed.any():
            overlooked[actor] = missed
    sign = scene["signs"][:, 0].copy()
    sign["lane"][~driving | (scene["sign_count"] == 0)] = -1
    return Perceived(
        position=np.column_stack([scene["x"], scene["y"]]) + np.where(age < 0.5 * dt, blank, np.nan)[:, None],
        speed=scene["speed"] + blank,
        eyes_off=driving & (perception["eyes_off_since"] >= 0.0),
        boxes=boxes,
        overlooked=overlooked,
        sign=sign,
        lane=_seeming_lane(roads, drivers["controller"], scene) + blank[:, None, None],
        lane_offset=scene["lane_offset"] + blank,
    )


def _boxes(objects: Table, counts: Table, times: Floats) -> dict[int, Floats]:
    """Each seen actor's box at each time, extrapolated as the driver does between renewals of its scene."""
    steps, places = np.nonzero(np.arange(objects.shape[1]) < counts[:, None])
    seen = objects[steps, places]
    onward = seen["speed"] * (times[steps] - seen["t"])
    x, y = seen["x"] + onward * seen["cos"], seen["y"] + onward * seen["sin"]
    rows = np.column_stack([x, y, np.arctan2(seen["sin"], seen["cos"]), seen["length"], seen["width"], seen["speed"]])
    ids, which = np.unique(seen["id"], return_inverse=True)
    boxes = np.full((len(ids), len(times), len(BOX)), np.nan)
    boxes[which, steps] = rows
    return dict(zip(ids.tolist(), boxes, strict=True))


def _seeming_lane(roads: Roads, controller: Table, scene: Table) -> Floats:
    path, steps = controller["path"], np.arange(len(controller))[:, None]
    ahead = np.maximum(LANE_SECONDS * scene["speed"], SHORTEST_LANE)[:, None] * np.linspace(0.0, 1.0, LANE_POINTS)
    count = np.maximum(path["count"], 1)[:, None]
    s = np.minimum(controller["s"][:, None] + ahead, path["starts"][steps, count])
    begun = (path["starts"][:, None, :] <= s[:, :, None]) & (np.arange(path["starts"].shape[1]) < count[:, :, None])
    index = np.maximum(begun.sum(axis=2) - 1, 0)
    lanes, along = roads.lanes[path["lanes"][steps, index]], s - path["starts"][steps, index]
    nearest = np.clip(np.round(along / lanes["step"]).astype(int), 0, lanes["point_count"] - 1)
    points, onward = roads.points[lanes["first_point"] + nearest], along - nearest * lanes["step"]
    left = scene["lane_offset"][:, None] + 0.5 * scene["lane_bend"][:, None] * ahead**2
    x = points["x"] + onward * points["cos"] - left * points["sin"]
    y = points["y"] + onward * points["sin"] + left * points["cos"]
    return np.stack([x, y], axis=-1)
