"""Writes a layout as OpenDRIVE 1.4."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate

from hdsim.roads.builtin.alignment import Alignment, Piece
from hdsim.roads.builtin.layout import Connector, Junction, Lane, Layout, Road, Section, Signal, driving_count

_SIGNAL_BACK = 0.1  # m; just short of the road's end, so that no reader finds it beyond
_SIGNAL_TYPES = {"light": 1000001, "stop": 206, "yield": 205}  # of the German catalogue, which CARLA reads too
# An arbitrary place on Earth. CARLA's client warns of a map that has none, and then assumes this one.
_GEO = "<geoReference><![CDATA[+proj=tmerc +lat_0=42 +lon_0=2 +k=1 +datum=WGS84 +units=m]]></geoReference>"

LaneLinks = dict[int, int]  # from a lane's id to that of the lane which it continues, or which continues it


def opendrive(layout: Layout) -> str:
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', "<OpenDRIVE>"]
    lines.append(f'<header revMajor="1" revMinor="4" name="{layout.name}" version="1" vendor="hdsim">{_GEO}</header>')
    lines += map(_ordinary_road, layout.roads)
    for junction in layout.junctions:
        lines += (_connecting_road(connector, junction) for connector in junction.connectors)
    for junction in layout.junctions:
        for controller, lights in junction.phases.items():
            controls = "".join(f'<control signalId="{light.id}" type=""/>' for light in lights)
            lines.append(f'<controller id="{controller}" name="phase">{controls}</controller>')
    lines += map(_junction, layout.junctions)
    return "\n".join([*lines, "</OpenDRIVE>", ""])


@lru_cache(maxsize=4096)
def _number(value: float) -> str:
    """A number as text, rounded so that the map's digest does not depend on a machine's last bits."""
    return f"{round(value, 9) + 0.0:.11g}"


def _ordinary_road(road: Road) -> str:
    links = "".join(
        f'<{tag} elementType="junction" elementId="{road.junctions[contact]}"/>'
        for tag, contact in (("predecessor", "start"), ("successor", "end"))
        if contact in road.junctions
    )
    sections = road.sections
    ends = [section.s for section in sections[1:]] + [road.alignment.length]
    lanes = "\n".join(
        _section(
            section,
            end,
            before=_continuations(section, sections[index - 1]) if index else {},
            after=_continuations(section, sections[index + 1]) if section is not sections[-1] else {},
            marked=True,
        )
        for index, (section, end) in enumerate(zip(sections, ends, strict=True))
    )
    return _road(road, -1, links, lanes)


def _connecting_road(connector: Connector, junction: Junction) -> str:
    road = connector.road
    links = "".join(
        f'<{tag} elementType="road" elementId="{end.road.id}" contactPoint="{end.contact}"/>'
        for tag, end in (("predecessor", connector.source), ("successor", connector.target))
    )
    lanes = _section(road.sections[0], road.alignment.length, *_connector_links(connector), marked=False)
    return _road(road, junction.id, links, lanes)


def _road(road: Road, junction: int, links: str, lanes: str) -> str:
    crosswalks = "".join(_crosswalk(road, index) for index in range(len(road.crosswalks)))
    return (
        f'<road id="{road.id}" name="" length="{_number(road.alignment.length)}" junction="{junction}">\n'
        f"<link>{links}</link>\n"
        f'<type s="0" type="{road.kind}"><speed max="{road.kmh}" unit="km/h"/></type>\n'
        f"<planView>{''.join(_geometries(road.alignment))}</planView>\n"
        f"<lanes>{lanes}</lanes>\n"
        + (f"<objects>{crosswalks}</objects>\n" if crosswalks else "")
        + (f"<signals>{''.join(map(_signal, road.signals))}</signals>\n" if road.signals else "")
        + "</road>"
    )


def _geometries(alignment: Alignment) -> Iterator[str]:
    starts = accumulate((piece.length for piece in alignment.pieces), initial=0.0)
    for piece, s, pose in zip(alignment.pieces, starts, alignment.poses, strict=False):
        yield (
            f'<geometry s="{_number(s)}" x="{_number(pose.at.real)}" y="{_number(pose.at.imag)}" '
            f'hdg="{_number(pose.heading)}" length="{_number(piece.length)}">'
            f"{_shape(piece)}</geometry>"
        )


def _shape(piece: Piece) -> str:
    if piece.curvature != piece.end_curvature:
        return f'<spiral curvStart="{_number(piece.curvature)}" curvEnd="{_number(piece.end_curvature)}"/>'
    return f'<arc curvature="{_number(piece.curvature)}"/>' if piece.curvature else "<line/>"


def _continuations(section: Section, other: Section) -> LaneLinks:
    """Lane links between two sections. Driving lanes open and close on the outside, so only ids beyond them shift."""
    links: LaneLinks = {}
    for side, lanes, others in ((-1, section.right, other.right), (1, section.left, other.left)):
        driving, other_driving = driving_count(lanes), driving_count(others)
        links |= {side * rank: side * rank for rank in range(1, min(driving, other_driving) + 1)}
        links |= {side * rank: side * (rank + other_driving - driving) for rank in range(driving + 1, len(lanes) + 1)}
    return links


def _connector_links(connector: Connector) -> tuple[LaneLinks, LaneLinks]:
    section = connector.road.sections[0]
    ids = [*range(-1, -len(section.right) - 1, -1), *range(1, len(section.left) + 1)]
    return (
        {lane: connector.source.incoming_side * (connector.source_lane - lane) for lane in ids},
        {lane: connector.target.incoming_side * (lane - connector.target_lane) for lane in ids},
    )


def _section(section: Section, end: float, before: LaneLinks, after: LaneLinks, marked: bool) -> str:
    def side(tag: str, sign: int, lanes: tuple[Lane, ...]) -> str:
        rows = []
        driving = driving_count(lanes)
        for rank, lane in enumerate(lanes, 1):
            lane_id = sign * rank
            links = f'<predecessor id="{before[lane_id]}"/>' if lane_id in before else ""
            links += f'<successor id="{after[lane_id]}"/>' if lane_id in after else ""
            rows.append(
                f'<lane id="{lane_id}" type="{lane.kind}" level="false"><link>{links}</link>'
                f"{_width(lane, end - section.s)}{_mark(rank < driving) if marked and rank <= driving else ''}</lane>"
            )
        return f"<{tag}>{''.join(rows[::-sign])}</{tag}>" if rows else ""

    two_lane_street = driving_count(section.left) == driving_count(section.right) == 1
    return (
        f'<laneSection s="{_number(section.s)}">{side("left", 1, section.left)}'
        f'<center><lane id="0" type="none" level="false">{_mark(two_lane_street) if marked else ""}</lane></center>'
        f"{side('right', -1, section.right)}</laneSection>"
    )


@lru_cache(maxsize=256)
def _width(lane: Lane, length: float) -> str:
    """A taper is a cubic that is level at both ends."""
    gain = lane.last_width - lane.width
    c, d = (f"{value + 0.0:.8g}" for value in (3 * gain / length**2, -2 * gain / length**3))
    return f'<width sOffset="0" a="{lane.width:g}" b="0" c="{c}" d="{d}"/>'


def _mark(broken: bool) -> str:
    kind, change = ("broken", "both") if broken else ("solid", "none")
    return f'<roadMark sOffset="0" type="{kind}" weight="standard" color="white" width="0.15" laneChange="{change}"/>'


def _signal(signal: Signal) -> str:
    end, side = signal.end, signal.end.incoming_side
    first, last = sorted((side, side * driving_count(end.incoming)))
    return (
        f'<signal id="{signal.id}" name="{signal.sign}" s="{_number(end.s(_SIGNAL_BACK))}" '
        f't="{side * (end.kerb_offset + 0.5):g}" zOffset="2" orientation="{"+" if side < 0 else "-"}" '
        f'dynamic="{"yes" if signal.sign == "light" else "no"}" country="OpenDRIVE" '
        f'type="{_SIGNAL_TYPES[signal.sign]}" subtype="-1" value="-1" height="0.8" width="0.6">'
        f'<validity fromLane="{first}" toLane="{last}"/></signal>'
    )


def _crosswalk(road: Road, index: int) -> str:
    """A crosswalk object, laid out as in CARLA's towns: its `length` runs across the road."""
    s, across, width = road.crosswalks[index]
    corners = "".join(
        f'<cornerLocal u="{u * across:g}" v="{v * width / 2:g}" z="0" height="0"/>'
        for u, v in ((-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1))
    )
    return (
        f'<object id="{road.id}{index}" name="crosswalk" type="crosswalk" s="{_number(s)}" t="0" '
        f'zOffset="0" hdg="1.570796327" pitch="0" roll="0" orientation="none" length="{2 * across:g}" '
        f'width="{width:g}"><outline>{corners}</outline></object>'
    )


def _junction(junction: Junction) -> str:
    lines = [f'<junction id="{junction.id}" name="">']
    for index, connector in enumerate(junction.connectors):
        sources, _ = _connector_links(connector)
        links = "".join(f'<laneLink from="{source}" to="{lane}"/>' for lane, source in sources.items() if lane < 0)
        lines.append(
            f'<connection id="{index}" incomingRoad="{connector.source.road.id}" '
            f'connectingRoad="{connector.road.id}" contactPoint="start">{links}</connection>'
        )
    lines += (f'<controller id="{phase}" type="0" sequence="{order}"/>' for order, phase in enumerate(junction.phases))
    return "\n".join([*lines, "</junction>"])
