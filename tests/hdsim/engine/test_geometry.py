import math
from types import SimpleNamespace

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pytest import approx
from shapely import LineString, MultiPoint, affinity, box

from hdsim.engine.neighbours import gather, new_index, rebuild
from hdsim.engine.state import ACTOR
from hdsim.geometry import contact, crosses_sight, separation
from hdsim.jit import table

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
GRAZE = 1e-4  # m; nearer misses than this may go either way


def centimetres(low, high):
    return st.integers(round(100 * low), round(100 * high)).map(lambda value: value / 100)


def make_box(x, y, degrees, length, width):
    outline = affinity.rotate(box(x - length / 2, y - width / 2, x + length / 2, y + width / 2), degrees)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return SimpleNamespace(x=x, y=y, cos=cos, sin=sin, length=length, width=width, outline=outline)


place = centimetres(-8, 8)
boxes = st.builds(make_box, place, place, st.integers(0, 359), centimetres(0.4, 12), centimetres(0.4, 2.6))


def meets(outline, other):
    answer = outline.buffer(GRAZE).intersects(other)
    assume(answer == outline.buffer(-GRAZE).intersects(other))
    return answer


@quick
@given(boxes, boxes)
def test_boxes_overlap_when_shapely_says_so(a, b):
    overlap = meets(a.outline, b.outline)
    assert (separation(a, b) < 0) == (contact(a, b, 0.0, 0.0)[0] == 0.0) == overlap
    assert separation(a, b) <= a.outline.distance(b.outline) + 1e-9


@quick
@given(boxes, boxes, centimetres(-6, 6), centimetres(-6, 6), centimetres(0, 3))
def test_a_moving_box_first_touches_where_shapely_says(a, b, miss_x, miss_y, reach):
    dx, dy = reach * (a.x - b.x + miss_x), reach * (a.y - b.y + miss_y)

    def swept(share):
        moved = affinity.translate(b.outline, share * dx, share * dy)
        return MultiPoint([*b.outline.exterior.coords, *moved.exterior.coords]).convex_hull

    share, normal_x, normal_y = contact(a, b, dx, dy)
    assert (share <= 1.0) == meets(a.outline, swept(1.0))
    if 0.0 < share <= 1.0:
        assert a.outline.distance(swept(share)) < GRAZE
        assert a.outline.intersection(swept(share)).area < GRAZE
        assert math.hypot(normal_x, normal_y) == approx(1.0)
        assert normal_x * dx + normal_y * dy < 0.0


@quick
@given(boxes, place, place, place, place)
def test_a_box_blocks_the_lines_of_sight_that_shapely_says(blocker, eye_x, eye_y, x, y):
    assume((eye_x, eye_y) != (x, y))
    assert crosses_sight(blocker, eye_x, eye_y, x, y) == meets(blocker.outline, LineString([(eye_x, eye_y), (x, y)]))


@quick
@given(
    seed=st.integers(0, 1000),
    count=st.integers(1, 80),
    spread=st.sampled_from([5.0, 100.0, 600.0, 3000.0]),
    origin=st.sampled_from([0.0, -512.0, 5.4e6]),
    radius=st.sampled_from([0.0, 3.0, 32.0, 150.0, 255.0, 700.0, 1e4]),
)
def test_the_neighbour_index_finds_what_brute_force_finds(seed, count, spread, origin, radius):
    random, actors, index = np.random.default_rng(seed), table(count, ACTOR), new_index(count)
    actors["x"], actors["y"] = origin + random.uniform(-spread, spread, (2, count))
    actors["status"] = random.integers(0, 3, count)
    rebuild(index, actors, count, 0.1)
    for x, y in actors[["x", "y"]][:3].tolist():
        near = (np.hypot(actors["x"] - x, actors["y"] - y) <= radius) & (actors["status"] > 0)
        assert sorted(index.found[: gather(index, x, y, radius)]) == np.flatnonzero(near).tolist()
