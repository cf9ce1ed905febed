"""Small OpenDRIVE maps, written out for tests."""

import cmath
import math

import numpy as np

from hdsim.roads.build.compiler import compile_map

WIDTH = 3.5
ARMS = {"W": 1, "S": 1j, "E": -1, "N": -1j}  # the direction in which each arm's traffic enters a crossroads


def cubic(tag, a=0, b=0, c=0, d=0, start=0):
    return f'<{tag} {"sOffset" if tag in ("width", "border") else "s"}="{start}" a="{a}" b="{b}" c="{c}" d="{d}"/>'


def lane(id, width=WIDTH, type="driving", before=None, after=None, extra=""):
    links = "".join(f'<{tag} id="{to}"/>' for tag, to in (("predecessor", before), ("successor", after)) if to)
    width = width if isinstance(width, str) else cubic("width", width)
    return id, f'<lane id="{id}" type="{type}"><link>{links}</link>{width}{extra}</lane>'


def section(*lanes, s=0):
    left, right = ("".join(text for id, text in lanes if id * sign > 0) for sign in (1, -1))
    return (
        f'<laneSection s="{s}"><left>{left}</left><center><lane id="0"/></center><right>{right}</right></laneSection>'
    )


def geometry(length, shape="<line/>", at=0j, heading=0.0, s=0):
    return f'<geometry s="{s}" x="{at.real}" y="{at.imag}" hdg="{heading}" length="{length}">{shape}</geometry>'


def link(tag, id, contact=None, kind="road"):
    contact = f' contactPoint="{contact}"' if contact else ""
    return f'<{tag} elementType="{kind}" elementId="{id}"{contact}/>'


def road(id, length=100, lanes=None, plan=None, links="", junction=-1, rule="RHT", extra="", **start):
    lanes = lanes or section(lane(-1, before=-1, after=-1))
    return (
        f'<road id="{id}" length="{length}" junction="{junction}" rule="{rule}"><link>{links}</link>'
        f"<planView>{plan or geometry(length, **start)}</planView><lanes>{lanes}</lanes>{extra}</road>"
    )


def signal(id, type, s, orientation="+", extra=""):
    return f'<signal id="{id}" type="{type}" s="{s}" t="-5" orientation="{orientation}" {extra}/>'


def signals(*items):
    return f"<signals>{''.join(items)}</signals>"


def objects(*items):
    """Each item is a name, s, t and further attributes."""
    rows = (f'<object id="{n}" name="{name}" s="{s}" t="{t}" {extra}/>' for n, (name, s, t, extra) in enumerate(items))
    return f"<objects>{''.join(rows)}</objects>"


def road_type(type, kmh=None, s=0):
    return f'<type s="{s}" type="{type}">' + (f'<speed max="{kmh}" unit="km/h"/>' if kmh else "") + "</type>"


def document(*parts):
    return (
        '<?xml version="1.0"?>\n<OpenDRIVE><header revMajor="1" revMinor="7"/>\n'
        + "\n".join(parts)
        + "\n</OpenDRIVE>\n"
    )


def build(*parts, signals="auto"):
    return compile_map(document(*parts), "test", signals)


def crossroads(arms="WSEN", wide="", rule="RHT", on_arm=None, in_junction="", width=WIDTH, size=12):
    """Arms are roads named by compass point that end at the junction; connecting road `WN` runs from W to N.

    Arms in `wide` have two lanes each way.
    """
    inward = -1 if rule == "RHT" else 1
    parts, connections = [], ""
    for name in arms:
        direction, count = ARMS[name], 1 + (name in wide)
        lanes = section(*(lane(sign * n, width) for sign in (1, -1) for n in range(1, count + 1)))
        start = {"at": complex(-direction * (100 + size)), "heading": cmath.phase(direction)}
        links = link("successor", "J", kind="junction")
        parts.append(road(name, 100, lanes, links=links, rule=rule, extra=(on_arm or {}).get(name, ""), **start))
        for other in arms.replace(name, ""):
            turn = cmath.phase(-ARMS[other] / direction)
            shape = f'<arc curvature="{math.copysign(1 / size, turn)}"/>' if turn else "<line/>"
            ids = [inward * n for n in range(1, 2 + (name in wide and other in wide and not turn))]
            parts.append(
                road(
                    name + other,
                    size * (math.pi / 2 if turn else 2),
                    section(*(lane(n, width, before=n, after=-n) for n in ids)),
                    links=link("predecessor", name, "end") + link("successor", other, "end"),
                    junction="J",
                    rule=rule,
                    shape=shape,
                    at=complex(-direction * size),
                    heading=cmath.phase(direction),
                )
            )
            pairs = "".join(f'<laneLink from="{n}" to="{n}"/>' for n in ids)
            roads = f'incomingRoad="{name}" connectingRoad="{name + other}"'
            connections += f'<connection {roads} contactPoint="start">{pairs}</connection>'
    return (*parts, f'<junction id="J">{connections}{in_junction}</junction>')


def number(road_map, name):
    """The lane with this id, or the innermost lane that starts on the road with this id."""
    found = [n for n, id in enumerate(road_map.lane_ids) if id == name or id.startswith(f"{name}:")]
    return min(found, key=lambda n: abs(int(road_map.lane_ids[n].split(":")[2].split("#")[0])))


def row(road_map, name):
    return road_map.roads.lanes[number(road_map, name)]


def points(road_map, name):
    return road_map.lane_points(number(road_map, name))


def successors(road_map, lane):
    return road_map.roads.successors(lane)


def predecessors(road_map, lane):
    return road_map.roads.predecessors(lane)


def onward(road_map, name):
    return [road_map.lane_ids[lane] for lane in successors(road_map, number(road_map, name))]


def conflicts(road_map, lane):
    return road_map.roads.conflicts_of(lane)


def conflict(road_map, one, two, large=False):
    rows = conflicts(road_map, number(road_map, one))
    rows = rows[(rows["other"] == number(road_map, two)) & (rows["large"] == large)]
    return rows[0] if len(rows) else None


def noted(road_map, level, *words):
    return any(note.level == level and all(word in note.text for word in words) for note in road_map.notes)


def check_tables(road_map):
    """What kernels may rely on, for any map."""
    lanes, all_points, _, all_conflicts, lights = road_map.roads[:5]
    for array in (lanes, all_points, all_conflicts, lights):
        assert all(np.isfinite(array[field]).all() for field in array.dtype.names)
    assert len(set(road_map.lane_ids)) == len(lanes)
    assert len(set(road_map.signal_ids)) == len(lights)
    assert (lanes["length"] > 0).all() and (lanes["step"] <= 1).all() and (lanes["point_count"] >= 2).all()
    assert ((lanes["usable_from"] >= 0) & (lanes["usable_from"] <= lanes["usable_to"])).all()
    assert ((lanes["max_length"] >= np.float32(5.6)) & (lanes["max_length"] <= 12)).all()
    assert ((lanes["signal"] >= 0) == (lanes["control"] == 1)).all()
    assert ((all_points["limit_ahead"] > 0) & (all_points["limit_ahead"] <= all_points["limit"])).all()
    assert (np.minimum(all_points["room_left"], all_points["room_right"]) >= all_points["half_width"] - 1e-3).all()
    for side in ("left", "right"):
        assert (lanes[side][all_points["lane"][all_points[f"may_go_{side}"]]] >= 0).all()
    for n, found in enumerate(lanes):
        line, after = road_map.centre_line(n), successors(road_map, n)
        assert np.hypot(*np.diff(line[:, :2], axis=0).T).max() < found["step"] + 1e-3
        assert n not in after
        assert not after or found["max_length"] <= lanes["max_length"][after].max()
        for other in after:
            assert n in predecessors(road_map, other)
            assert math.dist(line[-1, :2], road_map.centre_line(other)[0, :2]) < 0.02
        assert (np.diff(conflicts(road_map, n)["enter"]) >= 0).all()
    owners = np.repeat(np.arange(len(lanes)), lanes["conflict_count"]).tolist()
    fields = ["other", "enter", "leave", "other_enter", "other_leave", "has_priority", "kind", "together", "large"]
    rows = {(owner, *rest) for owner, rest in zip(owners, all_conflicts[fields].tolist(), strict=True)}
    assert rows == {(b, a, e2, l2, e1, l1, not first, *rest) for a, b, e1, l1, e2, l2, first, *rest in rows}
    assert (all_conflicts["enter"] < all_conflicts["leave"]).all()


def bent_street(radius, bends=1, width=3.0, leg=80):
    """A two-way street with right-angled bends of this radius, left and right in turn, and `leg` m between them."""
    parts, s, at, heading = [], 0.0, 0j, 0.0
    for bend in range(bends + 1):
        parts.append(geometry(leg, at=at, heading=heading, s=s))
        s, at = s + leg, at + leg * cmath.exp(1j * heading)
        if bend < bends:
            side, length = (-1) ** bend, radius * math.pi / 2
            parts.append(geometry(length, f'<arc curvature="{side / radius}"/>', at, heading, s))
            s, at = s + length, at + radius * complex(1, side) * cmath.exp(1j * heading)
            heading += side * math.pi / 2
    return road(1, s, section(lane(1, width), lane(-1, width)), "".join(parts), extra=road_type("town", 30))


def street_with_u_turns(width):
    """A two-way street of 200 m, with a half circle from each lane's end into the other lane."""
    ends = link("predecessor", "A", kind="junction") + link("successor", "B", kind="junction")
    parts = [road(1, 200, section(lane(1, width), lane(-1, width)), links=ends, extra=road_type("town", 30))]
    for name, contact, entry, at, heading in (("A", "start", 1, 0j, math.pi), ("B", "end", -1, 200 + 0j, 0.0)):
        lanes = cubic("laneOffset", width / 2) + section(lane(-1, width, before=entry, after=-entry))
        start = {"shape": f'<arc curvature="{2 / width}"/>', "at": at + 0.5j * entry * width, "heading": heading}
        links = link("predecessor", 1, contact) + link("successor", 1, contact)
        parts.append(road(name, math.pi * width / 2, lanes, links=links, junction=name, **start))
        roads = f'incomingRoad="1" connectingRoad="{name}" contactPoint="start"'
        turn = f'<connection {roads}><laneLink from="{entry}" to="-1"/></connection>'
        parts.append(f'<junction id="{name}">{turn}</junction>')
    return parts
