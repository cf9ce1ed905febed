"""Small maps that show where CARLA's server differs from hdsim's engine. CARLA reads only numbers as ids."""

import re

from support.opendrive import crossroads, cubic, document, lane, road, section, signal, signals

LIGHT, WALK_LIGHT = 1000001, 1000002


def lit_crossroads():
    """Arms W, S and E take turns, and W has two heads. Light 4, of arm N, is in the junction and in no controller."""
    heads = {"W": (1, 5), "S": (2,), "E": (3,)}
    on_arm = {arm: signals(*(signal(id, LIGHT, 99) for id in ids)) for arm, ids in heads.items()}
    listed = "".join(f'<controller id="{ids[0]}" sequence="{ids[0]}"/>' for ids in heads.values())
    parts = crossroads(on_arm=on_arm, in_junction=listed)
    parts = [
        part.replace("</road>", signals(signal(4, LIGHT, 0.1)) + "</road>") if '<road id="NS"' in part else part
        for part in parts
    ]
    controls = {ids[0]: "".join(f'<control signalId="{id}"/>' for id in ids) for ids in heads.values()}
    text = document(*parts, *(f'<controller id="{id}">{inside}</controller>' for id, inside in controls.items()))
    return re.sub(r'="([WSENJ]{1,2})"', lambda found: f'="{found[1].translate(str.maketrans("WSENJ", "12349"))}"', text)


def street(length=200, grade=0.0, extra=""):
    """One lane along y = -1.75, and a sidewalk along y = -5."""
    rise = f"<elevationProfile>{cubic('elevation', 0.0, grade)}</elevationProfile>"
    return document(road(1, length, section(lane(-1), lane(-2, 3.0, "sidewalk")), extra=rise + extra))


def lone_light():
    return street(extra=signals(signal(7, LIGHT, 60)))
