"""`Simulation`: the state of a world, the interventions that can be applied to it, and its snapshots."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hdsim.engine.backend import Backend, Pose
from hdsim.engine.embedded import EmbeddedBackend
from hdsim.engine.kinds import EGO_ID, PEDESTRIAN
from hdsim.engine.state import ACTIVE, COMMAND
from hdsim.engine.trajectories import GOAL, new_trajectories, release_from_trajectory, with_trajectory
from hdsim.engine.weather import WEATHER
from hdsim.jit import Record, Table, joined, table
from hdsim.metrics.route_monitor import STATUS_NAMES, new_route_monitor, watch_stack
from hdsim.recording.trace import new_trace, take_rows
from hdsim.roads.footways.crossings import footways_of
from hdsim.roads.footways.tables import no_footways
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import LIGHT_NAMES
from hdsim.routes.route import Route
from hdsim.routes.subroute import nearest_s
from hdsim.stack.control import SIDES, Control
from hdsim_drivers.controller.choices import CHOICE_NAMES, give_answer
from hdsim_drivers.controller.constants import Constants
from hdsim_drivers.pedestrians.state import new_pedestrians, start_walking
from hdsim_drivers.perception.program import Program
from hdsim_drivers.pool import assign_driver, begin_lapse, driver_template, new_driver_pool, revise_driver, set_route
from hdsim_drivers.stacks.builtin import BUILTIN_STACKS, PLANNER, route_legs
from hdsim_drivers.styles.lapses import NEVER, LapseClocks, begin_lapses_now, new_lapse_clocks, new_lapse_log
from hdsim_drivers.styles.library import at_severity, library_program
from hdsim_sim import timeline
from hdsim_sim.ego import REFERENCE_STACK, join_route, new_ego_buffers, prepare_planner
from hdsim_sim.loop import COMPILED, PLAYBACK, PYTHON, give_command, record_last_tick
from hdsim_sim.settings import EMBEDDED, SCRIPT, EpisodeSettings
from hdsim_sim.threads import Threads
from hdsim_sim.timeline import EXTERNAL, Intervention

NO_SIDEWALKS = "The map has no sidewalks to walk along, so a pedestrian with a style keeps its heading and speed."
SPARE_SLOTS = 8  # for the stack's vehicle and scripted actors
EXTERNAL_SLOTS = 256  # for other programs' actors in another simulator's world
LONGEST_JOINED = 500  # poses up to which trajectories that continue each other are stored as one
NO_LAPSES = new_lapse_clocks(0)
_NEEDS_NO_SLOT = timeline.Enter | timeline.OfLights
_INDICATORS = {name: side for side, name in SIDES.items()}


@dataclass(frozen=True)
class Snapshot:
    arrays: tuple[Table, ...]  # as bytes
    styles: dict[int, str]
    timeline: tuple[Intervention, ...]


def _arrays(*trees: Any) -> Iterator[Table]:
    for tree in trees:
        if isinstance(tree, np.ndarray):
            yield tree
        elif isinstance(tree, tuple):
            yield from _arrays(*tree)


class Simulation:
    """A world with its drivers. It starts empty: actors, the ego among them, come by `apply(timeline.Enter(...))`.

    The stack's commands are `playback`, or come from `stack`. With neither, the settings name a built-in stack.
    """

    def __init__(
        self,
        road_map: RoadMap,
        settings: EpisodeSettings,
        route: Route | None = None,
        *,
        stack: Callable[[Record], Control] | None = None,
        playback: Table | None = None,
        programs: Mapping[str, Program] | None = None,
        constants: Constants | None = None,
        backend: Callable[..., Backend] = EmbeddedBackend,
        more_slots: int = 0,
        threads: int = 1,
    ) -> None:
        self.road_map, self.roads, self.settings, self.route = road_map, road_map.roads, settings, route
        capacity = settings.vehicles + settings.pedestrians + settings.parked + SPARE_SLOTS
        capacity += EXTERNAL_SLOTS * (settings.backend != EMBEDDED) + more_slots
        weather = WEATHER[settings.weather]
        self.backend = backend(self.roads, capacity, settings.dt, settings.seed, weather, settings.wreck_seconds)
        self.world, self.pool = self.backend.world, new_driver_pool(capacity)
        self.pedestrians = new_pedestrians(footways_of(road_map) if settings.pedestrians else no_footways(), capacity)
        source = COMPILED if stack is None and settings.stack in BUILTIN_STACKS else PYTHON
        source = PLAYBACK if playback is not None or settings.stack == SCRIPT else source
        self.ego_buffers = new_ego_buffers(self.roads, settings, route, source)
        if playback is not None:
            self.ego_buffers = self.ego_buffers._replace(commands=playback)
        self.route_monitor = new_route_monitor(self.roads, route, settings.rules, ends=settings.stack != SCRIPT)
        self._trajectories, self._last_follow = new_trajectories(capacity), dict[int, int]()  # by actor, in `timeline`
        self.trace = new_trace(capacity, keep_rows=settings.record or route is not None)
        self._threads = Threads(self.world, threads)
        self.thread_buffers = self._threads.thread_buffers
        self._lapses, self._lapse_log = NO_LAPSES, new_lapse_log(capacity)
        self.programs = dict(programs or {})  # by style; the library's are added as they are used
        self.styles: dict[int, str] = {}  # by the id of every actor so far
        self._templates: dict[tuple[str, float], tuple[Program, Table]] = {}  # since hashing a program is slow
        self.timeline: list[Intervention] = []
        self.notes: list[str] = []  # on styles that could not be followed
        # Views of single fields, which are much quicker to read than a record is.
        self._tick, self._status = self.world.clock["tick"], self.route_monitor.progress["status"]
        self._actor_status, self._frames = self.world.actors["status"], self.ego_buffers.state["frame"]
        self._stack, self._constants, self._plays_back = stack, constants or Constants(), playback is not None

    @property
    def tick(self) -> int:
        return int(self._tick[0])

    @property
    def status(self) -> str:
        """The status of the stack's route."""
        return STATUS_NAMES[self._status[0]]

    @property
    def trace_hash(self) -> str:
        return f"{self.trace.tally[0]['hash']:016x}"

    def apply(self, intervention: Intervention) -> bool:
        """Apply an intervention and add it to the timeline. False if its actor has gone or cannot respond."""
        slot = None if isinstance(intervention, _NEEDS_NO_SLOT) else self.backend.slot_of(intervention.actor)
        match intervention:
            case timeline.Enter():
                if (body := self.backend.fit(intervention.actor, intervention.body)) is not intervention.body:
                    intervention = replace(intervention, body=body)
                self._enter(intervention)
            case timeline.ShiftLights(seconds=seconds):
                self.backend.shift_lights(seconds)
            case timeline.SetLight(signal=signal, state=state, seconds=seconds):
                if not 0 <= signal < len(self.roads.signals):
                    raise ValueError(f"the map has no light {signal}")
                self.backend.set_light(signal, LIGHT_NAMES.index(state), seconds)
            case _ if slot is None:
                return False
            case timeline.Leave():
                self.backend.destroy(intervention.actor)
            case timeline.Follow() if slot is not None:  # a wreck's too, since in a fork it may not have crashed
                self._follow(intervention, slot)
                return True
            case _ if self._actor_status[slot] != ACTIVE:
                return False
            case timeline.Alarm(hand_over=hand_over):
                if hand_over and not self._plays_back:  # in playback, the recorded controls include the hand-over
                    self.hand_over()
            case timeline.Lapse(duration=duration, strength=strength) if slot is not None:
                begin_lapse(self.pool.drivers[slot]["perception"], self.tick * self.settings.dt, duration, strength)
            case timeline.Drive(accel=accel, steer=steer, indicator=indicator, reverse=reverse):
                self.backend.apply_control(intervention.actor, accel, steer, indicator, reverse)
            case timeline.Place():
                now, new = self.world.actors[slot], vars(intervention)
                pose = Pose(*(now[name] if new[name] is None else new[name] for name in Pose._fields))
                self.backend.set_pose(intervention.actor, pose)
            case timeline.AssignDriver() if slot is not None:
                self.pool.driver_id[slot] = self.pedestrians.rows["id"][slot] = -1
                self._trajectories.cursors["count"][slot] = self.world.actors["scripted"][slot] = False
                self._last_follow.pop(intervention.actor, None)
                self._assign_driver(intervention, slot)
            case _ if self.pool.driver_id[slot] != intervention.actor:
                return False
            case timeline.Revise(program=program) if slot is not None:
                revise_driver(self.pool, slot, program)
            case timeline.Deliberate(on=on):
                self.pool.drivers[slot]["controller"]["deliberates"] = on
            case timeline.Choose(about=about, subject=subject, other=other, proceed=proceed):
                controller, t = self.pool.drivers[slot]["controller"], self.tick * self.settings.dt
                if proceed is not None:
                    give_answer(controller, CHOICE_NAMES.index(about), subject, other, proceed, t)
        self.timeline.append(intervention)
        return True

    def _follow(self, given: timeline.Follow, slot: int) -> None:
        """A storyboard gives one pose at a time. Those are joined in the timeline, so that a replay need not stop."""
        self._trajectories = with_trajectory(self._trajectories, slot, given.actor, self.tick, list(given.poses))
        self.world.actors["scripted"][slot], place = True, self._last_follow.get(given.actor)
        last = None if place is None else self.timeline[place]
        is_joined = isinstance(last, timeline.Follow) and given.tick - last.tick == len(last.poses) < LONGEST_JOINED
        if is_joined and isinstance(last, timeline.Follow) and place is not None:
            self.timeline[place] = timeline.Follow(last.tick, last.actor, last.poses + given.poses)
        else:
            self._last_follow[given.actor] = len(self.timeline)
            self.timeline.append(given)

    def release_ego(self) -> None:
        """Let the ego's controls move it from now on, whatever a trajectory or another simulator's record says."""
        self._free_ego()
        self.backend.release(EGO_ID)

    def _free_ego(self) -> None:
        release_from_trajectory(self._trajectories, slot := int(self.ego_buffers.state[0]["slot"]), EGO_ID)
        self.pool.driver_id[slot] = -1

    def program_of(self, actor: int) -> Program:
        """The program that a driver has now."""
        for done in reversed(self.timeline):
            if isinstance(done, timeline.Revise) and done.actor == actor:
                return done.program
            if isinstance(done, timeline.AssignsDriver) and done.actor == actor and done.style is not None:
                return at_severity(self.programs[done.style], done.severity)
        raise KeyError(f"actor {actor} has no driver")

    def _enter(self, entry: timeline.Enter) -> None:
        if entry.actor in self.styles:
            raise ValueError(f"the id {entry.actor} has been used before")
        is_ego = entry.actor == EGO_ID and self.route is not None
        slot = self.backend.spawn(entry.actor, entry.body, entry.pose, is_ego or entry.reason == EXTERNAL)
        self.styles[entry.actor] = entry.style or ("stack" if is_ego else "none")
        if is_ego and self.route is not None:
            ego_state, name = self.ego_buffers.state[0], self.settings.stack or ""
            ego_state["slot"] = slot
            if ego_state["source"] == COMPILED:
                self._start_planner(name)
        else:
            self._assign_driver(entry, slot)

    def hand_over(self) -> None:
        """Put `careful`, which remembers nothing yet, at the wheel in place of the stack or its recorded controls."""
        ego_states = self.ego_buffers.state
        ego_states["source"], ego_states["planner"] = COMPILED, table(1, PLANNER)
        self._free_ego()
        self._start_planner(REFERENCE_STACK)

    def _start_planner(self, name: str) -> None:
        assert self.route is not None
        planner, ego = self.ego_buffers.state[0]["planner"], self.backend.actor(EGO_ID)
        prepare_planner(planner, name, self.settings)
        join_route(planner, self.road_map, self.route, self.route_monitor, ego)

    def _assign_driver(self, entry: timeline.AssignsDriver, slot: int) -> None:
        if entry.style is None:
            return
        if entry.style not in self.programs:
            self.programs[entry.style] = library_program(entry.style)
        self.styles[entry.actor], actor = entry.style, self.world.actors[slot]
        if actor["kind"] == PEDESTRIAN:
            self._start_walking(entry, slot)
            return
        program, kind = self.programs[entry.style], (entry.style, entry.severity)
        if kind not in self._templates or self._templates[kind][0] is not program:
            self._templates[kind] = program, driver_template(at_severity(program, entry.severity), self._constants)
        assign_driver(self.world, self.pool, slot, self._templates[kind][1], float(entry.driven_for))
        if entry.way:
            way = np.array(entry.way, np.int32)
            if not 0 <= way.min() <= way.max() < len(self.roads.lanes):  # kernels do not check their indices
                raise ValueError(f"the way of actor {entry.actor} has lanes that the map lacks")
            s = nearest_s(self.road_map, entry.way[0], actor["x"], actor["y"])
            set_route(self.roads, self.world, self.pool, slot, entry.way[0], s, route_legs(self.roads, way))

    def _start_walking(self, entry: timeline.AssignsDriver, slot: int) -> None:
        self.pedestrians = self.pedestrians._replace(footways=footways_of(self.road_map))
        if len(self.pedestrians.footways.nodes):
            start_walking(self.world, self.pedestrians, slot)
        elif NO_SIDEWALKS not in self.notes:
            self.notes.append(NO_SIDEWALKS)

    def advance(self, until: int) -> Table:
        """Run towards tick `until`, and return the EVENT rows.

        It returns early after a collision, a departure or a driver's question, at the end of the route, and when
        `take_rows` is due. Another simulator's world goes one tick at a time.
        """
        self.decide(until)
        if self.backend.in_the_loop:
            return self.backend.take_events()
        self.backend.advance()
        return self.conclude()

    def decide(self, until: int) -> None:
        """Run the loop, calling a Python stack as needed. In another simulator, it only sets this tick's commands."""
        while self._run(until):
            assert self._stack is not None, "a stack that is not built in needs `stack` or `playback`"
            self.answer(self._stack(self._frames[0]))

    def conclude(self) -> Table:
        """Account for a step of another simulator's world, and return the EVENT rows."""
        if self.route is not None:
            watch_stack(self.roads, self.world, self.route_monitor, int(self.ego_buffers.state[0]["slot"]))
        return self.backend.take_events()

    def observe(self) -> None:
        """For a stack that is stepped from outside: fill its frame for the present tick, which `answer` must follow."""
        asked = self._run(self.tick + 1)
        assert asked, "the stack is built in, or has answered already"

    def answer(self, control: Control) -> None:
        command = float(control.accel), float(control.steer), _INDICATORS[control.indicator], bool(control.reverse)
        give_command(self.ego_buffers.state, self.ego_buffers.commands, self.tick, *command)

    def _run(self, until: int) -> bool:
        commands = self.ego_buffers.commands
        if self.route is not None and until > len(commands):
            more = table(max(until, len(commands)), COMMAND)
            self.ego_buffers = self.ego_buffers._replace(commands=joined([commands, more], COMMAND))
        model = self.roads, self.world, self.pool, self.pedestrians, self.ego_buffers, self.route_monitor
        buffers = self.trace, self.thread_buffers, self._lapses, self._lapse_log, self._trajectories
        asks = self._threads.run((*model, *buffers), int(until), self.backend.in_the_loop)
        self._note_lapses()
        if not asks:
            self._lapses = NO_LAPSES
        return asks

    @property
    def next_lapse(self) -> int:
        """The tick of the next scheduled lapse, for a hook that must be there when it begins."""
        return int(self._lapses.due.min(initial=NEVER))

    def schedule_lapses(self, lapses: LapseClocks) -> None:
        """Have the next `advance` begin the lapses that fall due in it."""
        self._lapses = lapses

    def begin_lapses(self, lapses: LapseClocks) -> None:
        """Begin the lapses that are due in the present tick."""
        begin_lapses_now(self.world, self.pool, lapses, self._lapse_log)
        self._note_lapses()

    def _note_lapses(self) -> None:
        count, rows = self._lapse_log
        if count[0]:
            begun, count[0] = rows[: count[0]].tolist(), 0
            for tick, actor, duration, density in begun:
                self.timeline.append(timeline.Lapse(tick, actor, duration, 1.0, density))

    def take_rows(self) -> Table:
        """The TRACE rows of the ticks run since the last call."""
        return take_rows(self.trace)

    def finish(self) -> None:
        """Add the present state to the trace as its last."""
        record_last_tick(self.world, self.trace)

    def _state(self) -> Iterator[Table]:
        yield from _arrays(self.world, self.pool, self.pedestrians.rows, self.backend.memory)
        yield from (self.ego_buffers.state, self.ego_buffers.backlog, self.route_monitor.progress, self.trace.tally)
        yield from (self._trajectories.used, self._trajectories.cursors)

    def snapshot(self) -> Snapshot:
        """A copy of the state, with every driver's memory and a built-in stack's, but not a user's stack's."""
        if not self.backend.can_snapshot:
            raise RuntimeError(f"the backend '{self.settings.backend}' cannot take a snapshot")
        arrays = [*self._state(), self.ego_buffers.commands, self._trajectories.poses[: self._trajectories.used[0]]]
        copies = tuple(array.view(np.uint8).copy() for array in arrays)  # numpy would copy records field by field
        return Snapshot(copies, dict(self.styles), tuple(self.timeline))

    def restore(self, snapshot: Snapshot) -> None:
        """Go to a snapshot of this simulation, or of another with the same map, route and settings."""
        *state, commands, poses = snapshot.arrays
        for array, saved in zip(self._state(), state, strict=True):
            array.view(np.uint8)[...] = saved
        if not self.settings.pedestrians and (self.pedestrians.rows["id"] >= 0).any():
            self.pedestrians = self.pedestrians._replace(footways=footways_of(self.road_map))
        self.trace.tally["row_count"], self._lapses = 0, NO_LAPSES
        self._threads.reorder()
        self.ego_buffers = self.ego_buffers._replace(commands=commands.copy().view(COMMAND))
        self._trajectories, self._last_follow = self._trajectories._replace(poses=poses.copy().view(GOAL)), {}
        self.styles, self.timeline = dict(snapshot.styles), list(snapshot.timeline)
