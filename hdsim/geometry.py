"""Plane geometry for kernels. A box is anything with `x, y, cos, sin, length, width`."""

from hdsim.jit import Record, kernel


@kernel
def clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@kernel
def smoothstep(share: float) -> float:
    share = clamp(share, 0.0, 1.0)
    return share * share * (3.0 - 2.0 * share)


@kernel
def reach(box: Record, axis_x: float, axis_y: float) -> float:
    """Half the extent of a box along a unit axis."""
    along, across = box.cos * axis_x + box.sin * axis_y, box.cos * axis_y - box.sin * axis_x
    return 0.5 * (box.length * abs(along) + box.width * abs(across))


@kernel
def box_axis(a: Record, b: Record, number: int) -> tuple[float, float]:
    """The four axes, numbered 0 to 3, of which one separates two boxes if anything does."""
    cos, sin = (float(a.cos), float(a.sin)) if number < 2 else (float(b.cos), float(b.sin))
    return (cos, sin) if number % 2 == 0 else (-sin, cos)


@kernel
def separation(a: Record, b: Record) -> float:
    """The widest gap between two boxes along any of their axes; negative if they overlap."""
    widest = -1e9
    for number in range(4):
        ax, ay = box_axis(a, b, number)
        widest = max(widest, abs((b.x - a.x) * ax + (b.y - a.y) * ay) - reach(a, ax, ay) - reach(b, ax, ay))
    return widest


@kernel
def contact(a: Record, b: Record, shift_x: float, shift_y: float) -> tuple[float, float, float]:
    """When two boxes first touch, as `b` moves by a shift relative to `a`.

    Returns the share of the shift (0 if they touch already, above 1 if they never do) and the normal from a to b.
    """
    return contact_from(a, b, b.x - a.x, b.y - a.y, shift_x, shift_y)


@kernel
def contact_from(
    a: Record, b: Record, dx: float, dy: float, shift_x: float, shift_y: float
) -> tuple[float, float, float]:
    """As `contact`, but with `b` starting at the offset `dx, dy` from `a`."""
    first, last, normal_x, normal_y, shallowest = 0.0, 1.0, 0.0, 0.0, 1e9
    for number in range(4):
        ax, ay = box_axis(a, b, number)
        apart = dx * ax + dy * ay
        if apart < 0.0:
            ax, ay, apart = -ax, -ay, -apart
        span = reach(a, ax, ay) + reach(b, ax, ay)
        closing = -(shift_x * ax + shift_y * ay)
        if apart > span:
            if closing <= 0.0:
                return 2.0, 0.0, 0.0
            if (apart - span) / closing > first:
                first, normal_x, normal_y = (apart - span) / closing, ax, ay
        elif first == 0.0 and span - apart < shallowest:
            shallowest, normal_x, normal_y = span - apart, ax, ay
        if closing > 0.0:
            last = min(last, (apart + span) / closing)
        elif closing < 0.0:
            last = min(last, (apart - span) / closing)
    return (first if first <= last else 2.0), normal_x, normal_y


@kernel
def crosses_sight(box: Record, eye_x: float, eye_y: float, x: float, y: float) -> bool:
    """Whether a box lies on the line of sight from an eye to a point."""
    dx, dy = x - eye_x, y - eye_y
    mid_x, mid_y = eye_x + 0.5 * dx - box.x, eye_y + 0.5 * dy - box.y
    along, across = abs(dx * box.cos + dy * box.sin), abs(dy * box.cos - dx * box.sin)
    if abs(mid_x * dy - mid_y * dx) > 0.5 * (box.length * across + box.width * along):
        return False
    return bool(
        abs(mid_x * box.cos + mid_y * box.sin) <= 0.5 * (box.length + along)
        and abs(mid_y * box.cos - mid_x * box.sin) <= 0.5 * (box.width + across)
    )
