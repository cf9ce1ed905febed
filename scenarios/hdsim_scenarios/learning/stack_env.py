"""`DriveEnv`: the Gymnasium environment, whose agent drives the ego in the stack's place."""

from functools import lru_cache
from typing import Any

import gymnasium
import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.jit import Floats, Table, table
from hdsim.metrics.route_monitor import route_completion
from hdsim.roads.road_map import RoadMap
from hdsim.routes.route import Route
from hdsim.stack.reset_info import frame_layout
from hdsim_scenarios.learning.encoding import FEATURES, LINE, Vector, encode_frame, line_row
from hdsim_scenarios.learning.env_base import RENDER_MODES, EnvEpisodes, Picture, Renderer
from hdsim_scenarios.learning.spaces import action_space, control_for, observation_space, reward_terms
from hdsim_sim.ego import ego_body

TERMINAL = ("completed", "collided", "deviated")  # `blocked` and `timeout` truncate an episode instead

_frame_layout = lru_cache(maxsize=8)(frame_layout)


@lru_cache(maxsize=256)
def _points_and_lines(road_map: RoadMap, route: Route) -> tuple[Floats, Table]:
    lines, on_route = table(len(road_map.lane_ids), LINE), {road_map.lane_ids[lane] for lane in route.lanes}
    for lane, post in _frame_layout(road_map).static_signals.items():
        lines[lane] = line_row(post.stop_line, post.kind, not on_route.isdisjoint(post.lanes))
    return route.points[:, :2].copy(), lines


class DriveEnv(gymnasium.Env[Vector, Vector]):
    """Drive a route through traffic. The keywords are the flags of `hdsim run`. See docs/learning.md."""

    metadata = {"render_modes": RENDER_MODES, "render_fps": 10}  # noqa: RUF012 (Gymnasium's own attribute)

    def __init__(self, render_mode: str | None = None, **flags: Any) -> None:
        self.render_mode, self._episodes = render_mode, EnvEpisodes(flags, steered=True)
        settings = self._episodes.settings
        self._renderer, self._body = Renderer(render_mode, settings.dt), ego_body(settings.ego)
        self.metadata = self.metadata | {"render_fps": round(1 / settings.dt)}
        self.observation_space, self.action_space = observation_space(), action_space()
        self._status: str | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Vector, dict[str, Any]]:
        """`options` may name a `route`."""
        seed = self._episodes.first_seed if seed is None and self._status is None else seed
        super().reset(seed=seed)
        info = self._episodes.begin(seed, self.np_random, options)
        simulation = self._episodes.simulation
        assert simulation.route is not None
        self._points, self._lines = _points_and_lines(simulation.road_map, simulation.route)
        self._frames, progress = simulation.ego_buffers.state["frame"], simulation.route_monitor.progress
        self._speed, self._limit = self._frames["ego"]["speed"], self._frames["speed_limit"]
        self._passed, self._outside = progress["passed"], progress["outside"]
        self._distances = simulation.route_monitor.waypoints["distance"]
        self._vector, self._status = np.zeros(len(FEATURES), np.float32), "running"
        return self._observe(), info

    def step(self, action: Vector) -> tuple[Vector, float, bool, bool, dict[str, Any]]:
        if self._status != "running":
            raise gymnasium.error.ResetNeeded("No episode is running: call reset().")
        episodes, simulation = self._episodes, self._episodes.simulation
        passed, outside = self._passed.item(), self._outside.item()
        simulation.answer(control_for(action, self._body, self._speed.item()))
        events, status = episodes.current.step(), simulation.status
        episodes.current.intervene()
        vector = self._observe()
        gained = self._distances.item(self._passed.item()) - self._distances.item(passed)
        strayed, speed, limit = self._outside.item() > outside, self._speed.item(), self._limit.item()
        terms = reward_terms(EGO_ID, gained, strayed, speed, limit, status == "deviated", events)
        if terms["collision"] and episodes.settings.after_collision == "stop":
            status = "collided"
        self._status = status = "timeout" if status == "running" and episodes.current.time_is_up else status
        info: dict[str, Any] = {"status": status, "rewards": terms}
        if status != "running":
            info["route_completion"] = route_completion(simulation.route_monitor)
        return vector, sum(terms.values()), status in TERMINAL, status not in (*TERMINAL, "running"), info

    def _observe(self) -> Vector:
        self._episodes.simulation.observe()
        encode_frame(self._frames, self._points, self._lines, self._vector)
        if self.render_mode == "human":
            self.render()
        return self._vector.copy()

    def render(self) -> Picture | None:
        simulation = self._episodes.simulation
        frame = self._frames[0]
        return self._renderer.render(simulation, [EGO_ID], frame, self._points[frame["route_start"] :])

    def close(self) -> None:
        self._renderer.close()
