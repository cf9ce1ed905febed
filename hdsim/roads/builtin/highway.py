"""The built-in map `highway`: 2.7 km one way, with an on-ramp, an off-ramp and a drop from three lanes to two."""

from hdsim.roads.builtin.alignment import Alignment, Piece, Pose, arc, bend, ending_at
from hdsim.roads.builtin.layout import DRIVING, LANE_WIDTH, Lane, Layout, Road, Section

MAIN_KMH, RAMP_KMH = 120, 80
GORE = 60.0  # m over which a ramp and the carriageway come together or part
GORE_RADIUS = 400.0  # m

_OPENING, _CLOSING = Lane("driving", 0.0, LANE_WIDTH), Lane("driving", LANE_WIDTH, 0.0)


def highway() -> Layout:
    layout = Layout("highway")

    def carriageway(start: Pose, pieces: list[Piece], *sections: Section) -> Road:
        return layout.road(Alignment(start, pieces), list(sections), MAIN_KMH, "motorway")

    def ramp(alignment: Alignment) -> Road:
        return layout.road(alignment, [_section(0, 1)], RAMP_KMH, "motorway")

    approach = carriageway(Pose(0j, 0.0), [Piece(500)], _section(0, 3))
    middle = carriageway(
        approach.end.pose.moved(GORE),
        [Piece(380), *bend(1200, 0.25, 100), Piece(320)],
        _section(0, 4),  # the acceleration lane
        _section(250, 3, _CLOSING),
        _section(330, 3),
        _section(860, 3, _OPENING),
        _section(920, 4),  # the deceleration lane
    )
    departure = carriageway(
        middle.end.pose.moved(GORE),
        [Piece(550), *bend(1200, -0.2, 100), Piece(110)],
        _section(0, 3),
        _section(400, 2, _CLOSING),
        _section(500, 2),
    )

    gore = [arc(GORE_RADIUS, -GORE / GORE_RADIUS)]
    ramp_bend = bend(300, -0.35, 40)
    merged = middle.start.pose.reversed().moved(left=-3 * LANE_WIDTH)
    parting = middle.end.pose.moved(left=-3 * LANE_WIDTH)
    on_ramp = ramp(ending_at(ending_at(merged, gore).poses[0], [Piece(130), *ramp_bend]))
    off_ramp = ramp(Alignment(Alignment(parting, gore).poses[-1], [*ramp_bend, Piece(130)]))

    merge, diverge = layout.junction(), layout.junction()
    layout.connect(merge, approach.end, middle.start, count=3)
    layout.connect(merge, on_ramp.end, middle.start, target_lane=3)
    layout.connect(diverge, middle.end, departure.start, count=3)
    layout.connect(diverge, middle.end, off_ramp.start, source_lane=3)
    return layout


def _section(s: float, full_lanes: int, *tapering: Lane) -> Section:
    return Section(s, right=(*[DRIVING] * full_lanes, *tapering, Lane("shoulder", 2.5)), left=(Lane("shoulder", 1.0),))
