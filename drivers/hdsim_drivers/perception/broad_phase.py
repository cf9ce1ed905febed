"""A quick first pass over all that is in range, which drops most of what `rank_of` would ignore.

It changes no result: it keeps whatever `rank_of` would not ignore and whatever is tall. A test holds it to that.
"""

from hdsim.engine.kinds import PEDESTRIAN
from hdsim.engine.neighbours import SLACK, NeighbourIndex
from hdsim.engine.state import ACTIVE
from hdsim.jit import Ints, Record, Table, hot_kernel, record
from hdsim.jit.simd import columns, first_of_eight, keep
from hdsim.roads.tables import FAR, Roads
from hdsim_drivers.perception.attention import APPROACH_SECONDS, NO_JUNCTION, TALL

LONG = 5.6  # m
BUNDLES = 6  # of a driver's path that are told apart; with more in view, every one counts
# How much about an actor calls for a closer look.
PLAIN, OFF_CENTRE, ODD, SCREEN = 1.0, 2.0, 3.0, 4.0

CUE = record(
    *((name, "f4") for name in ("x", "y", "vx", "vy", "bundle")),  # from the origin of the neighbour index
    ("inside", "f4"),  # the junction whose conflicts its lane has
    ("nearing", "f4"),  # the junction that it will soon reach
    ("sort", "f4"),  # PLAIN to SCREEN; negative within 80 m of a junction
)


@hot_kernel
def note_cue(roads: Roads, index: NeighbourIndex, actor: Record, cue: Record) -> None:
    cue.x, cue.y, cue.vx, cue.vy = actor.x - index.origin_x, actor.y - index.origin_y, actor.vx, actor.vy
    cue.bundle = cue.inside = cue.nearing = NO_JUNCTION - 1
    if actor.status != ACTIVE or actor.kind >= PEDESTRIAN or actor.lane < 0 or actor.height >= TALL:
        cue.sort = SCREEN if actor.height >= TALL else ODD
        return
    lane = roads.lanes[actor.lane]
    to_go = lane.length + lane.to_junction - actor.s
    cue.bundle, cue.inside = lane.bundle, lane.junction if lane.conflict_count > 0 else NO_JUNCTION - 1
    cue.nearing = lane.next_junction if to_go < 9.0 + APPROACH_SECONDS * actor.speed else NO_JUNCTION - 1
    sort = ODD if actor.length > LONG or actor.drives_on else PLAIN + (abs(actor.d) >= 0.6)
    cue.sort = -sort if to_go < 80.0 else sort


@hot_kernel
def sift(
    roads: Roads,
    index: NeighbourIndex,
    cues: Table,
    own: Record,
    controller: Record,
    attention: Record,
    found: Ints,
    count: int,
) -> int:
    """Keep those of the first `count` slots in `found` that may matter, and return how many."""
    if controller.looks_back or controller.wants_to_pass:
        return count
    x, y, abreast, kept = own.x - index.origin_x, own.y - index.origin_y, 0.5 * (own.length + LONG) + SLACK, 0
    first, second, view = attention.spots[0], attention.spots[1], (attention.ahead + SLACK) ** 2
    at_merge = (first.junction == -1) | (second.junction == -1)
    close = abreast + (10.0 if roads.lanes[controller.path.lanes[0]].junction >= 0 else 5.0)
    # Limits that switch a test on or off, in place of a branch.
    blind_behind = -abreast - 1.0 if (attention.mirror == 0) & (attention.spot_count == 0) else -FAR
    in_mirror, all_within = -2.5 if attention.mirror != 0 else FAR, view if attention.bundle_count > BUNDLES else -1.0
    for start in range(0, count, 8):
        dx, dy, vx, vy, bundle, inside, nearing, sort = columns(cues, found, start)
        dx, dy, grade = dx - x, dy - y, abs(sort)
        ahead, leftward = dx * own.cos + dy * own.sin, dy * own.cos - dx * own.sin
        squared, speed_squared = dx * dx + dy * dy, vx * vx + vy * vy
        receding = (squared > (attention.ahead + 30.0 + SLACK) ** 2) & ~(dx * vx + dy * vy < 0.01 * speed_squared)
        out_of_view = (receding & (grade < SCREEN)) | ((ahead < blind_behind) & (grade < ODD)) | (squared == 0.0)

        on_way = squared < all_within
        for number in range(BUNDLES):
            on_way = on_way | (bundle == attention.bundles[number])
        matters = (grade > OFF_CENTRE) | (on_way & (squared < view)) | (squared < (FAR if at_merge else -1.0))
        for spot in first, second:
            to_x, to_y = (spot.x - own.x) - dx, (spot.y - own.y) - dy
            coming = (to_x * vx + to_y * vy) * APPROACH_SECONDS > 1.29 * (to_x * to_x + to_y * to_y)
            matters = matters | (inside == spot.junction) | (nearing == spot.junction) | (coming & (sort < 0.0))
        beside = (ahead > -abreast - 1.0) & (squared < view) & (abs(leftward) < 6.0 + SLACK + 0.2 * abs(ahead))
        following = (ahead < 0.0) & (squared < 460.0 + 50.0 * speed_squared)
        matters = matters | ((beside | following) & (vx * own.cos + vy * own.sin > in_mirror))

        vx, vy, off_centre = vx - own.speed * own.cos, vy - own.speed * own.sin, grade - PLAIN
        closing, speed_squared, missing = 0.0 - dx * vx - dy * vy, vx * vx + vy * vy, dx * vy - dy * vx
        threatens = (closing > -0.01) & (closing < 7.1 * speed_squared)
        threatens = threatens & (missing * missing < (6.0 + off_centre * (45.0 + 0.02 * squared)) * speed_squared)
        near = (squared < close * close) | (beside & (grade > PLAIN))
        matters = matters | ((threatens | near) & (ahead > -abreast - 1.0))
        kept = keep(matters & ~out_of_view & first_of_eight(count - start), found, start, found, kept)
    return kept
