"""Python stacks that the benchmark `episode` times, written as a user would write them."""

import math

from hdsim import Control, Observation

ACCELERATION, BRAKING, CORNERING = 2.0, 3.0, 2.0  # m/s²
TIME_GAP = 1.5  # s
STANDING_GAP = 3.0  # m
BEND_POINTS = 15  # of the route, about a metre each


class Follower:
    """Steers along its route, and keeps its distance from stop lines and from whatever is in front of it."""

    def __init__(self) -> None:
        self._stopped_at: set[str] = set()

    def step(self, obs: Observation) -> Control:
        if not len(obs.route):
            return Control(accel=-BRAKING)
        speed = obs.ego.speed
        bend = abs(_curvature_to(obs, BEND_POINTS))
        wanted = min(obs.speed_limit, math.sqrt(CORNERING / max(bend, 1e-6)))
        idm_term = (speed / wanted) ** 4
        for gap, closing in self._obstacles(obs):
            room = STANDING_GAP + speed * max(TIME_GAP + closing / (2.0 * math.sqrt(ACCELERATION * BRAKING)), 0.0)
            idm_term = max(idm_term, (room / max(gap, 0.1)) ** 2)
        steer = math.atan(obs.ego.wheelbase * _curvature_to(obs, int(3.0 + 0.4 * speed)))
        return Control(accel=ACCELERATION * (1.0 - idm_term), steer=steer)

    def _obstacles(self, obs: Observation) -> list[tuple[float, float]]:
        """The gap to each, and the speed at which it closes."""
        ego, found = obs.ego, []
        cos, sin = math.cos(ego.heading), math.sin(ego.heading)
        for other in obs.objects:
            dx, dy = other.x - ego.x, other.y - ego.y
            ahead = dx * cos + dy * sin
            if 0.0 < ahead < len(obs.route):
                x, y = obs.route[int(ahead)].tolist()
                if abs((other.y - y) * cos - (other.x - x) * sin) < 0.5 * (ego.width + other.width) + 0.4:
                    closing = ego.speed - max(other.vx * cos + other.vy * sin, 0.0)
                    found.append((ahead - 0.5 * (ego.length + other.length), closing))
        for signal in obs.signals:
            if signal.distance is None or signal.distance < 0.0 or signal.id in self._stopped_at:
                continue
            if signal.state == "stop" and ego.speed < 0.05 and signal.distance < STANDING_GAP + 1.0:
                self._stopped_at.add(signal.id)
            can_stop = ego.speed**2 < 2.0 * BRAKING * signal.distance
            if signal.state in ("red", "stop") or (signal.state == "amber" and can_stop):
                found.append((signal.distance, ego.speed))
        return found


def _curvature_to(obs: Observation, point: int) -> float:
    """The curvature of the arc from the vehicle to a point of the route."""
    x, y = obs.route[min(point, len(obs.route) - 1)].tolist()
    dx, dy = x - obs.ego.x, y - obs.ego.y
    return 2.0 * (dy * math.cos(obs.ego.heading) - dx * math.sin(obs.ego.heading)) / max(dx * dx + dy * dy, 1.0)


class Playback:
    """Takes all of each observation and repeats controls that are known, so that only the call costs anything."""

    def __init__(self, controls: list[tuple[float, float]]) -> None:
        self._controls = iter(controls)

    def step(self, obs: Observation) -> Control:
        self.seen = obs.ego, len(obs.route), [*obs.objects], [*obs.signals]
        return Control(*next(self._controls))
