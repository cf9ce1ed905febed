"""`DriversEnv`: the PettingZoo multi-agent environment, whose agents are some of the drivers."""

from typing import Any

import numpy as np
from gymnasium.spaces import Space
from gymnasium.utils.seeding import np_random
from pettingzoo import ParallelEnv

from hdsim.engine.kinds import EGO, EGO_ID, PEDESTRIAN
from hdsim.engine.state import COLLISION, EMPTY, LEAVE
from hdsim.errors import InputError
from hdsim.jit import Table, table
from hdsim.metrics.route_monitor import new_route_monitor
from hdsim.stack.frame import FRAME, ROUTE_POINTS
from hdsim_scenarios.learning.agent_control import AGENT, ControlledAgents, judge, look
from hdsim_scenarios.learning.encoding import FEATURES, Vector
from hdsim_scenarios.learning.env_base import RENDER_MODES, EnvEpisodes, Picture, Renderer
from hdsim_scenarios.learning.spaces import action_space, control_for, observation_space, reward_terms
from hdsim_scenarios.learning.stack_env import TERMINAL
from hdsim_sim.flags import checked_count
from hdsim_sim.timeline import Enter, Leave

Infos = dict[str, dict[str, Any]]


class DriversEnv(ParallelEnv):  # type: ignore[misc]
    """Of the `vehicles`, `agents` are controlled by agents. Other keywords are as in `hdsim run`: docs/learning.md."""

    metadata = {"name": "hdsim_drivers_v0", "render_modes": RENDER_MODES, "render_fps": 10}  # noqa: RUF012

    def __init__(self, agents: int = 4, render_mode: str | None = None, **flags: Any) -> None:
        count = checked_count("agents", agents)
        self.render_mode, self._episodes = render_mode, EnvEpisodes(flags, steered=False)
        settings = self._episodes.settings
        if count > settings.vehicles:
            raise InputError(f"agents={count} is more than vehicles={settings.vehicles}, of which the agents are some.")
        self._renderer = Renderer(render_mode, settings.dt)
        self.metadata = self.metadata | {"render_fps": round(1 / settings.dt)}
        self._numbers = {f"driver_{number}": number for number in range(count)}
        self.possible_agents, self.agents = list(self._numbers), list[str]()
        self.observation_spaces = {name: observation_space() for name in self._numbers}
        self.action_spaces = {name: action_space() for name in self._numbers}
        self._random: np.random.Generator | None = None

    def observation_space(self, agent: str) -> Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[dict[str, Vector], Infos]:
        """With a stack, `options` may name its `route`."""
        if seed is not None or self._random is None:
            seed = self._episodes.first_seed if seed is None else seed
            self._random = np_random(seed)[0]
        info = self._episodes.begin(seed, self._random, options)
        simulation, count = self._episodes.simulation, len(self._numbers)
        actors, agents = simulation.world.actors, table(count, AGENT)
        # The agents are the vehicles nearest to the stack, or to the first vehicle, so that they meet.
        centre = simulation.backend.actor(EGO_ID if simulation.route else EGO_ID + 1)
        slots = np.flatnonzero((actors["status"] != EMPTY) & (actors["kind"] > EGO) & (actors["kind"] < PEDESTRIAN))
        distances = np.hypot(actors["x"][slots] - centre["x"], actors["y"][slots] - centre["y"])
        agents["slot"] = slots[np.argsort(distances, kind="stable")[:count]]
        agents["id"] = actors["id"][agents["slot"]]
        self._blank = new_route_monitor(simulation.roads, None, simulation.settings.rules)
        self._controlled = ControlledAgents(
            agents,
            self._blank.progress.repeat(count),
            table(count, FRAME),
            np.zeros((count, ROUTE_POINTS, 2)),
            np.zeros((count, len(FEATURES)), np.float32),
        )
        self._ids = dict(zip(self._numbers, agents["id"].tolist(), strict=True))
        entries = {done.actor: done for done in simulation.timeline if isinstance(done, Enter)}
        self._bodies = {name: entries[actor].body for name, actor in self._ids.items()}
        self.agents = list(self._numbers)
        infos = {name: info | {"id": actor, "style": simulation.styles[actor]} for name, actor in self._ids.items()}
        return self._observe(), infos

    def step(
        self, actions: dict[str, Vector]
    ) -> tuple[dict[str, Vector], dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        """Every agent that is still driving needs an action."""
        if not self.agents:
            return {}, {}, {}, {}, {}
        events = self._advance(actions)
        episodes, simulation = self._episodes, self._episodes.simulation
        accounts = self._controlled.agents[["gained", "outside", "speed", "limit", "lost"]].tolist()
        left = events["actor"][events["kind"] == LEAVE].tolist() if len(events) else ()
        over = episodes.current.time_is_up or simulation.status != "running" or self._stack_is_out(events)
        episodes.current.intervene()
        vectors, infos = self._observe(), Infos()
        for name in self.agents:
            actor, (gained, outside, speed, limit, lost) = self._ids[name], accounts[self._numbers[name]]
            terms = reward_terms(actor, gained, outside, speed, limit, lost, events)
            if terms["collision"] or terms["deviated"] or actor in left:
                status = "collided" if terms["collision"] else "deviated" if terms["deviated"] else "completed"
            else:
                status = "removed" if simulation.backend.slot_of(actor) is None else "timeout" if over else "running"
            if status == "deviated":
                simulation.apply(Leave(simulation.tick, actor, "deviated"))
            if status != "running":
                self._controlled.agents["id"][self._numbers[name]] = -1
            infos[name] = {"status": status, "rewards": terms}
        self.agents = [name for name, info in infos.items() if info["status"] == "running"]
        rewards = {name: sum(info["rewards"].values()) for name, info in infos.items()}
        terminated = {name: info["status"] in TERMINAL for name, info in infos.items()}
        truncated = {name: info["status"] in ("timeout", "removed") for name, info in infos.items()}
        return vectors, rewards, terminated, truncated, infos

    def _advance(self, actions: dict[str, Vector]) -> Table:
        if missing := [name for name in self.agents if name not in actions]:
            raise InputError(f"There is no action for '{missing[0]}', which is still driving.")
        simulation, agents = self._episodes.simulation, self._controlled.agents
        world, driver_ids, live = simulation.world, simulation.pool.driver_id, agents["id"] >= 0
        slots, commands, speeds = agents["slot"][live], world.actors["command"], world.actors["speed"]
        for name, slot in zip(self.agents, slots.tolist(), strict=True):
            control = control_for(actions[name], self._bodies[name], speeds.item(slot))
            commands["accel"][slot], commands["steer"][slot] = control.accel, control.steer
        # For the tick itself agents have no driver, so that no controller overrules them. Hooks still find one.
        driver_ids[slots] = -1
        try:
            events = self._episodes.current.step()
        finally:
            driver_ids[slots] = agents["id"][live]
        judge(simulation.roads, world, simulation.pool, self._controlled, self._blank)
        infractions = simulation.backend.take_events()
        return np.concatenate([events, infractions]) if len(infractions) else events

    def _stack_is_out(self, events: Table) -> bool:
        if not len(events) or not self._episodes.simulation.route or self._episodes.settings.after_collision != "stop":
            return False
        return bool(((events["kind"] == COLLISION) & (events["actor"] == EGO_ID)).any())

    def _observe(self) -> dict[str, Vector]:
        simulation = self._episodes.simulation
        workspaces = simulation.thread_buffers.workspaces
        look(simulation.roads, simulation.world, simulation.pool, workspaces, self._controlled)
        if self.render_mode == "human":
            self.render()
        return {name: self._controlled.vectors[self._numbers[name]].copy() for name in self.agents}

    def render(self) -> Picture | None:
        """The view follows the first agent that is still driving."""
        first = self._numbers[(self.agents or self.possible_agents)[0]]
        frame, way = self._controlled.frames[first], self._controlled.ways[first]
        return self._renderer.render(self._episodes.simulation, self._ids.values(), frame, way)

    def close(self) -> None:
        self._renderer.close()
