"""Applies a driver's perception edits to a look (one scan of the road), which gives all that the controller sees."""

import math

from hdsim import rng
from hdsim.geometry import smoothstep
from hdsim.jit import Record, kernel
from hdsim.roads.tables import AMBER, GREEN, LIGHT, RED, UNCONTROLLED, Roads
from hdsim_drivers.perception import program
from hdsim_drivers.perception.state import bounded
from hdsim_drivers.scene import coast, slide

LOOMING_SECONDS = 1.0  # from impact, at which even an overlooked object is noticed
CORRECTING_SECONDS = 8.0  # from impact, within which looming corrects a misjudged gap ahead
MISJUDGED_FROM = 14.0  # m/s, from which a misjudgement of one's own speed has its full size
FAR_OFF = 60.0  # m of gap beyond which an underestimate of distance grows no more
ARMS_LENGTH = 2.0  # m of a gap that everybody judges rightly
PARALLEL = 0.7  # cosine between two headings, below which the other is crossing
BESIDE_ASIDE, BESIDE_GAP = 1.8, 8.0  # m to the side at least, and along the road at most, for "beside"
IN_PATH, PATH_SPREAD = 2.0, 0.2  # m to the side, and more for each m ahead, within which something is straight ahead
STRAIGHT = 0.05  # rad/s of yaw, below which the driver is not in a bend
LATERAL_FROM = 1.0  # m to the side, from which a lateral edit applies
SIGNS_MISSED_FROM = 2.0  # m/s; a slower driver overlooks no sign


@kernel
def speed_factor(perception: Record, speed: float) -> float:
    """How much faster everything seems. Near a standstill nobody is mistaken."""
    return 1.0 + perception.levels[program.OWN_SPEED] * smoothstep(speed / MISJUDGED_FROM)


@kernel
def _direction(ahead: float, aside: float, facing: float, abreast: float) -> int:
    if facing < -PARALLEL:
        return program.ONCOMING
    if facing < PARALLEL:
        return program.CROSSING
    if abs(aside) > BESIDE_ASIDE and abs(ahead) < abreast + BESIDE_GAP:
        return program.BESIDE
    return program.AHEAD if ahead > 0.0 else program.BEHIND


@kernel
def _levels_for(perception: Record, direction: int, kind: int) -> tuple[float, float, float, float, float]:
    levels = perception.levels
    speed, distance, size = levels[program.OTHERS_SPEED], levels[program.DISTANCE], levels[program.SIZE]
    lateral, miss = levels[program.LATERAL], levels[program.MISS_OBJECT]
    for number in range(perception.selective_count):
        edit = perception.edits[perception.selective[number]]
        if edit.where >> direction & edit.who >> kind & 1:
            if edit.kind == program.OTHERS_SPEED:
                speed = bounded(program.OTHERS_SPEED, speed + edit.value)
            elif edit.kind == program.DISTANCE:
                distance = bounded(program.DISTANCE, distance + edit.value)
            elif edit.kind == program.SIZE:
                size = bounded(program.SIZE, size + edit.value)
            elif edit.kind == program.LATERAL:
                lateral = bounded(program.LATERAL, lateral + edit.value)
            elif edit.kind == program.MISS_OBJECT:
                miss += edit.value
    return speed, distance, size, lateral, miss


@kernel
def _edit_object(roads: Roads, perception: Record, own: Record, seed: int, t: float, seen: Record) -> bool:
    """Bring an object up to date as the driver expects it to be, and misjudge it. False if it goes unnoticed."""
    onward, sideways = coast(seen, t)
    dx, dy = seen.x + onward * seen.cos - own.x, seen.y + onward * seen.sin - own.y
    centres = math.sqrt(dx * dx + dy * dy) + 1e-9
    abreast = 0.5 * (own.length + seen.length)
    ahead, aside = dx * own.cos + dy * own.sin, dy * own.cos - dx * own.sin
    facing = seen.cos * own.cos + seen.sin * own.sin
    speed, distance, size, lateral, miss = _levels_for(perception, _direction(ahead, aside, facing, abreast), seen.kind)

    gap = max(centres - abreast - ARMS_LENGTH, 0.0)
    closing = (dx * (own.vx - seen.speed * seen.cos) + dy * (own.vy - seen.speed * seen.sin)) / centres
    overlooked = miss > 0.0 and rng.uniform(seed, own.id, rng.EDIT_MISS, seen.id) < miss
    if overlooked and (ahead < 0.0 or gap > LOOMING_SECONDS * max(closing, 0.0)):
        return False
    # Misjudged distance moves an object along its own lane, so that it stays on its road.
    extra = distance * (min(gap, FAR_OFF) if distance < 0.0 else gap)
    if closing * CORRECTING_SECONDS > gap and abs(aside) < IN_PATH + PATH_SPREAD * ahead:
        extra *= smoothstep(gap / (closing * CORRECTING_SECONDS))
    away = (dx * seen.cos + dy * seen.sin) / centres
    if seen.lane >= 0:
        onward += extra * away
    elif abs(aside) < IN_PATH and abs(own.yaw_rate) < STRAIGHT:  # round a bend, that would put it off the road
        seen.x += extra * ahead / centres * own.cos
        seen.y += extra * ahead / centres * own.sin
    if lateral != 0.0 and abs(aside) > LATERAL_FROM:
        sideways += lateral * facing * (1.0 if aside > 0.0 else -1.0)
    if abs(onward) + abs(sideways) > 0.02:
        slide(roads, seen, onward, sideways)
    seen.speed *= (1.0 + speed) * speed_factor(perception, own.speed)
    seen.length *= 1.0 + size
    seen.width *= 1.0 + size
    return True


@kernel
def edit_scene(roads: Roads, perception: Record, own: Record, seed: int, scene: Record) -> None:
    """Rebuild the scene from the driver's current look."""
    look, perception.renewed_at = perception.looks[perception.current], scene.t
    scene.count, scene.sight, scene.seen_at = 0, look.sight, look.t
    for number in range(look.count):
        scene.objects[scene.count] = look.objects[number]
        scene.count += _edit_object(roads, perception, own, seed, scene.t, scene.objects[scene.count])
    scene.sign_count = look.sign_count
    lingering, miss = perception.levels[program.LIGHT_COLOUR], perception.levels[program.MISS_SIGN]
    for number in range(look.sign_count):
        scene.signs[number] = look.signs[number]
        sign = scene.signs[number]
        overlooked = miss > 0.0 and rng.uniform(seed, own.id, rng.EDIT_MISS + 1, sign.lane) < miss
        if overlooked and own.speed > SIGNS_MISSED_FROM:
            sign.control = UNCONTROLLED
        elif sign.control == LIGHT and sign.state != GREEN and sign.age < lingering:
            sign.state = GREEN
        elif sign.state == AMBER and lingering < 0.0:
            sign.state = RED
