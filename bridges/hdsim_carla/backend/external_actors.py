"""Adds other clients' actors in CARLA's world to the episode, so that drivers see them."""

import math
from collections.abc import Callable
from itertools import count
from typing import Any

from hdsim.engine.backend import Pose
from hdsim.engine.bodies import draw_body
from hdsim.engine.kinds import EGO_ID
from hdsim.engine.state import EMPTY
from hdsim_carla.backend.backend import CarlaBackend, Offer
from hdsim_carla.backend.blueprint_matching import OWN_ROLE, kind_of, measure
from hdsim_carla.backend.coordinates import pose_of
from hdsim_sim.hooks import Hook
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import EXTERNAL, SCENERY, Enter, Leave

FIRST_EXTERNAL_ID = 300_000_000
SWEEP_TICKS = 10  # ticks between searches for new actors in a snapshot whose size has not changed
SAME_SCENERY = 5.0  # m within which the stack is still at what it hit before
FLAT = 0.15  # m; a lower prop is dirt or litter, which nobody steers round
POST = draw_body("car", 0, 0)._replace(kind="obstacle", length=0.4, width=0.4, height=1.5, wheelbase=0.2)

# Given CARLA's actor and our id for it, the style of the driver who is to take it over, if any.
Adoption = Callable[[Any, int], str | None]


class ExternalActors(Hook):
    """Enters other clients' actors, and scenery that the stack hits. It goes before the hooks that add traffic."""

    def __init__(self, backend: CarlaBackend, adopt: Adoption = lambda actor, number: None) -> None:
        self._backend, self._adopt, self._ids = backend, adopt, count(FIRST_EXTERNAL_ID)
        self._seen: set[int] = set()
        self._size, self._swept = -1, 0
        self.roles: dict[int, str] = {}  # by our id

    def before(self, simulation: Simulation) -> int:
        backend = self._backend
        if len(backend.snapshot) != self._size or simulation.tick >= self._swept + SWEEP_TICKS:
            self._size, self._swept = len(backend.snapshot), simulation.tick
            present = {state.id for state in backend.snapshot}
            new = present - self._seen - set(backend.proxies.rows["carla_id"].tolist())
            self._seen = present
            with backend.connection.doing("describing its actors"):
                for actor in sorted(backend.carla_world.get_actors(list(new)), key=lambda it: it.id) if new else ():
                    self._admit(simulation, actor)
        if (sensor := backend.collision_sensor) and sensor.struck:
            sensor.hits += self._mark_scenery(simulation, *sensor.struck)
            sensor.struck = None
        return simulation.tick + 1

    def _admit(self, simulation: Simulation, actor: Any) -> None:
        backend, kind, role = self._backend, kind_of(actor.type_id, actor.attributes), actor.attributes.get("role_name")
        if kind is None or role == OWN_ROLE or (kind == "obstacle" and 2.0 * actor.bounding_box.extent.z < FLAT):
            return
        if not (simulation.world.actors["status"] == EMPTY).any():
            backend.unseen += 1
            return
        number, state = next(self._ids), backend.snapshot.find(actor.id)
        style = self._adopt(actor, number) if actor.type_id.startswith("vehicle.") else None
        model = measure(actor, kind, steered=style is not None)
        backend.offered[number], self.roles[number] = Offer(model, actor.id, style is not None), role or ""
        simulation.apply(Enter(simulation.tick, number, model.body(), pose_of(state, model.offset), style, EXTERNAL))

    def _mark_scenery(self, simulation: Simulation, way_x: float, way_y: float) -> list[int]:
        """Walls and poles are not in the map, so a post is put where the stack touched one. Returns its id, if new."""
        backend, ego = self._backend, self._backend.actor(EGO_ID)
        if any(math.hypot(pose.x - ego.x, pose.y - ego.y) < SAME_SCENERY for pose in backend.scenery.values()):
            return []
        for earlier in list(backend.scenery):
            simulation.apply(Leave(simulation.tick, earlier, SCENERY))
        way = math.atan2(way_y, way_x) if way_x or way_y else float(ego.heading)
        cos, sin = abs(math.cos(way - ego.heading)), abs(math.sin(way - ego.heading))
        reach = 0.5 * (min(ego.length / max(cos, 1e-6), ego.width / max(sin, 1e-6)) + POST.length)
        pose = Pose(float(ego.x + reach * math.cos(way)), float(ego.y + reach * math.sin(way)), float(ego.z), way)
        number = next(self._ids)
        backend.scenery = {number: pose}
        simulation.apply(Enter(simulation.tick, number, POST, pose, None, SCENERY))
        return [number]
