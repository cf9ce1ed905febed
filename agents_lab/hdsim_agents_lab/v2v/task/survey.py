"""Tries candidate blind spots in the engine: which are truly blind, where onlookers can park, and what each sees."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, product
from types import SimpleNamespace

import numpy as np

from hdsim.engine.backend import Pose
from hdsim.engine.bodies import Body
from hdsim.engine.kinds import EGO_ID
from hdsim.errors import InputError
from hdsim.geometry import separation
from hdsim.roads.load import load_map
from hdsim_agents_lab.v2v.task import scene
from hdsim_agents_lab.v2v.task.layouts import TRUCK, Layout, Task, is_off_road, pose_on
from hdsim_agents_lab.v2v.task.scene import DT, SETTLING, PeerPosition, TaskDriver, TaskLocation, TaskScene
from hdsim_scenarios.sites.lane_path import path_via

OFFSETS = (4.6, -4.6, 7.1, -7.1, 8.8, -8.8)  # m beside a lane; from farther off, a driver would seek another lane
OFF_THE_ROAD = 1.0  # m from the road's edge, so that nobody takes a parked peer for traffic
LEAST_GAP = 0.5  # m between parked vehicles
MOST_POSTS, MOST_SITES = 24, 8  # posts (places for a peer to park) for each layout, and sites for each task
CLEAR_VIEW = 0.8
LEAST_HIDDEN = 0.4  # share of the priority road that must be hidden from the driver who chooses
LATEST_DECISION = 3.0  # s after the question
CROSSING_SECONDS = 8.0
AT_ONCE = 8  # posts tried in one simulation: a driver attends to only so many vehicles at a junction

_DRIVER = TaskDriver(1, "normal")


@dataclass(frozen=True, eq=False)
class TaskSite:
    place: TaskLocation
    posts: tuple[PeerPosition, ...]  # from the best view to the worst
    views: tuple[float, ...]  # for each post, the share of the priority road that is in view


def survey(map_name: str, tasks: Mapping[str, Task], peers: int) -> dict[str, list[TaskSite]]:
    """By task, the sites with a clear view for so many peers. A task for which the map has none is left out."""
    road_map, found = load_map(map_name), {}
    for name, task in tasks.items():
        tried = (_surveyed(TaskLocation(name, map_name, layout)) for layout in task.layouts(road_map))
        roomy = (site for site in tried if site and sum(view >= CLEAR_VIEW for view in site.views) >= peers)
        if sites := list(islice(roomy, MOST_SITES)):
            found[name] = sites
    if not found:
        raise InputError(
            f"The map '{map_name}' has no place for the tasks {', '.join(tasks)} with room for {peers} peers. "
            "They need a junction at which some traffic gives way, or a long street with one lane each way."
        )
    return found


def _posts(layout: Layout) -> Iterator[PeerPosition]:
    road_map = layout.priority.road_map
    taken = [_box(layout.start, scene.CAR), *(_box(pose, TRUCK) for pose in layout.trucks)]
    paths = [path_via(road_map, each.way[:1]) for each in layout.pull_overs]
    for left, (path, (way, first, last)) in product(OFFSETS, zip(paths, layout.pull_overs, strict=True)):
        for s in np.arange(max(first, 0.0), last, 1.7):
            box = _box(pose := pose_on(path, s, left), scene.CAR)
            near = (other for other in taken if math.hypot(box.x - other.x, box.y - other.y) < TRUCK.length)
            is_free = (separation(box, each) > LEAST_GAP for each in near)
            if is_off_road(road_map, pose, scene.CAR, OFF_THE_ROAD) and all(is_free):
                taken.append(box)
                yield PeerPosition(pose, way)


def _box(pose: Pose, body: Body) -> SimpleNamespace:
    return SimpleNamespace(**pose._asdict(), **body._asdict(), cos=math.cos(pose.heading), sin=math.sin(pose.heading))


def _surveyed(place: TaskLocation) -> TaskSite | None:
    """The site, or None unless, with normal drivers, it is blind, long enough, and passable when clear."""
    question = place.layout.question
    if place.latest_due < question.window + LATEST_DECISION + 1.0:
        return None
    alone = TaskScene(place, -5.0, 0, _DRIVER, [])
    alone.run(SETTLING, False)
    if question.hidden_share(alone.reports()[_DRIVER.actor]) < LEAST_HIDDEN:
        return None
    alone.choose(True)
    rows, crashed = alone.run(SETTLING + round(CROSSING_SECONDS / DT), True)
    if crashed or rows["speed"][rows["id"] == _DRIVER.actor].sum() * DT < 25.0:
        return None
    posts = list(islice(_posts(place.layout), MOST_POSTS))
    views = [view for first in range(0, len(posts), AT_ONCE) for view in _views(place, posts[first:][:AT_ONCE])]
    views.sort(key=lambda each: -each[0])
    return TaskSite(place, tuple(post for _, post in views), tuple(view for view, _ in views))


def _views(place: TaskLocation, posts: list[PeerPosition]) -> list[tuple[float, PeerPosition]]:
    """Each post with its share of the road in view. Posts whose driver can see the stack but ignores it are dropped."""
    question, flat = (
        place.layout.question,
        scene.PULLED_OVER._replace(height=0.5),
    )  # low, so that the peers do not hide each other
    peers = [(TaskDriver(actor, "normal"), post._replace(body=flat)) for actor, post in enumerate(posts, 2)]
    with_peers, inattentive = TaskScene(place, question.window, 0, _DRIVER, peers), set()
    for tick in range(SETTLING, SETTLING + round(question.window / DT), 10):
        with_peers.run(tick, False)
        reports, stack = with_peers.reports(), with_peers.simulation.backend.actor(EGO_ID)
        slot = int(np.nanargmin(np.hypot(*(question.cells[:, 0] - (stack["x"], stack["y"])).T)))
        around = 0b1111 << max(slot - 1, 0)
        if 0 < slot < question.slots:
            missing = {actor for actor, report in reports.items() if math.isinf(report.due)}
            inattentive |= {actor for actor in missing if reports[actor].in_view & around == around}
    return [
        (1.0 - question.hidden_share(reports[actor]), post)
        for actor, post in enumerate(posts, 2)
        if actor not in inattentive and reports[actor].in_view
    ]
