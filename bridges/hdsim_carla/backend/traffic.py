"""`CarlaTraffic`: hdsim's drivers in a CARLA world that another client ticks, in place of the Traffic Manager."""

import math
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from hdsim.engine.state import COLLISION
from hdsim.errors import InputError, WorldError
from hdsim.roads.load import map_from_text
from hdsim_carla.backend.backend import CarlaBackend, warm_up_bridge
from hdsim_carla.backend.blueprint_matching import HERO_ROLE
from hdsim_carla.backend.connection import CONNECT_TIMEOUT, CarlaConnection
from hdsim_carla.backend.external_actors import FIRST_EXTERNAL_ID, ExternalActors
from hdsim_carla.backend.lights import is_readable, traffic_lights, with_lights
from hdsim_carla.backend.maps import short_name
from hdsim_sim.console import say
from hdsim_sim.flags import settings_from_flags, spelled
from hdsim_sim.hooks import Hook, Lapses
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import Enter
from hdsim_sim.traffic.actor_sampler import ActorSampler
from hdsim_sim.traffic.vehicle_spawner import TrafficSpawner, check_vehicle_capacity, initial_vehicles, vehicle_capacity
from hdsim_sim.warm_up import warm_up_aloud
from hdsim_sim.written_styles.style_set import gather_styles

FLAGS = ("vehicles", "traffic", "fleet", "weather", "wreck_seconds", "seed", "llm", "describe", "carla_timeout")
FREE_RUNNING_DT = 0.05  # s between decisions in a world without a fixed step
LEAST_DT, MOST_DT = 0.01, 0.2  # s
ADOPTED_AT_ONCE = 20  # each batch of this many adopted cars matches the traffic mix
EXTERNAL_SLOTS = 640

POLL_SECONDS = 0.02  # s; the longest delay in noticing a new frame
REPORT_EVERY = 10.0  # s of wall time
TOO_LATE = 0.05  # share of the steps with late controls, above which advice is given


class CarlaTraffic:
    """Call `tick` after each tick of the world, and `close` in the end, or use it in a `with` block.

    The keywords are the flags of `hdsim carla traffic`. `counts` says how it has gone.
    """

    def __init__(self, client: Any, *, adopt: str | None = None, tm_port: int | None = None, **flags: Any) -> None:
        for flag in flags.keys() - set(FLAGS):
            raise InputError(f"{spelled(flag)} does not go with CARLA traffic, which takes {', '.join(FLAGS)}.")
        if tm_port is not None and not adopt:
            raise InputError(f"--tm-port {tm_port} needs --adopt.")
        given = {flag: value for flag, value in flags.items() if value is not None}
        self._settings = settings_from_flags({**({"vehicles": 0} if adopt else {}), **given, "record": False})
        self._connection, self._roles = CarlaConnection(client, self._settings.carla_timeout), (adopt or "").split(",")
        self._connection.check_release()
        self._tm_port, self._style_set = tm_port, gather_styles(self._settings)
        self._sampler = ActorSampler(self._settings.model_copy(update={"vehicles": ADOPTED_AT_ONCE}))
        self._backend: CarlaBackend | None = None
        self._world_id, self._started, self._seconds = -1, 0.0, 0.0
        self.counts = Counter(worlds=0, ticks=0, late=0, missed=0, adopted=0, collisions=0)
        warm_up_aloud()
        warm_up_bridge()

    def __enter__(self) -> "CarlaTraffic":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def tick(self) -> None:
        """Let every driver look at the latest frame, and send their controls. Nothing is done twice for one frame."""
        try:
            with self._connection.doing("giving its state"):
                world = self._connection.client.get_world()
                snapshot = world.get_snapshot()
            if self._backend is None or world.id != self._world_id or not self._keeps_step(snapshot):
                self._attach(world)
            elif not self._take_in(self._backend, snapshot):
                return
            self._answer()
        except WorldError:
            with self._connection.doing("giving its state"):
                if self._connection.client.get_world().id == self._world_id:
                    raise
            self._backend = None  # the owner has reloaded the world

    @property
    def seconds(self) -> float:
        """Simulated seconds, in all the worlds so far."""
        return self._seconds

    def close(self) -> None:
        """Destroy our cars. Adopted ones are left standing on their brakes."""
        backend, self._backend, connection = self._backend, None, self._connection
        if backend is None:
            return
        with suppress(WorldError), connection.doing("being restored"):
            if connection.client.get_world().id == self._world_id:
                command, held = connection.carla.command, connection.carla.VehicleControl(brake=1.0)
                stops = [command.ApplyVehicleControl(number, held) for number in backend.proxies.adopted()]
                connection.send([*stops, *map(command.DestroyActor, backend.own_actors())])

    def _keeps_step(self, snapshot: Any) -> bool:
        """Whether the world's step is still ours. An owner often sets it only after it has loaded the world."""
        if abs(snapshot.timestamp.delta_seconds - self._settings.dt) < 1e-4 or self.counts["ticks"] % 20:
            return True
        assert self._backend
        with self._connection.doing("giving its settings"):
            return _step_of(self._backend.carla_world) == self._settings.dt

    def _attach(self, world: Any) -> None:
        self.close()
        self._world_id = world.id
        with self._connection.doing("describing its world"):
            theirs, lights = (
                world.get_map(),
                list(filter(is_readable, traffic_lights(world))),
            )  # they are not ours to set
            signals = "auto" if lights else "map"
            road_map = with_lights(
                map_from_text(theirs.to_opendrive(), short_name(theirs.name), signals), signals, lights
            )
            if road_map.unlit:
                say(f"Drivers give way at the signals {', '.join(road_map.unlit)}: CARLA reports no light for them.")
            settings = self._settings = self._settings.model_copy(update={"dt": _step_of(world)})
            backend = partial(CarlaBackend, self._connection, road_map)
            check_vehicle_capacity(road_map, settings)
            programs = self._style_set.programs
            simulation = Simulation(road_map, settings, programs=programs, backend=backend, more_slots=EXTERNAL_SLOTS)
            assert isinstance(simulation.backend, CarlaBackend)
            self._simulation, self._backend = simulation, simulation.backend
            self._started = self._backend.snapshot.timestamp.elapsed_seconds
            external = ExternalActors(self._backend, self._adopt)
            external.before(simulation)
        present = [done for done in simulation.timeline if isinstance(done, Enter)]
        present = [_as_hero(each) if external.roles[each.actor] == HERO_ROLE else each for each in present]
        room = vehicle_capacity(road_map, len(present))  # the spawner adds any others
        at_once = settings.model_copy(update={"vehicles": min(settings.vehicles, room)})
        for entry in initial_vehicles(road_map, at_once, present):
            simulation.apply(entry)
        self._hooks: list[Hook] = [external, TrafficSpawner(simulation), Lapses(), *self._style_set.hooks()]
        self.counts["worlds"] += 1

    def _adopt(self, actor: Any, number: int) -> str | None:
        if not any(role and role == actor.attributes.get("role_name") for role in self._roles):
            return None
        if self._tm_port is not None:  # naming a Traffic Manager that is not running would start one
            actor.set_autopilot(False, self._tm_port)
        self.counts["adopted"] += 1
        return self._sampler.style(number - FIRST_EXTERNAL_ID + 1)

    def _take_in(self, backend: CarlaBackend, snapshot: Any) -> bool:
        due = math.floor((snapshot.timestamp.elapsed_seconds - self._started) / self._settings.dt + 0.25)
        if (ticks := due - self._simulation.tick) < 1:
            return False
        self.counts["missed"] += ticks - 1
        self._seconds += ticks * self._settings.dt
        backend.read(ticks, snapshot)
        events, rows = self._simulation.conclude(), self._simulation.take_rows()
        self.counts["collisions"] += int((events["kind"] == COLLISION).sum())
        for hook in self._hooks:
            hook.after(self._simulation, events, rows)
        return True

    def _answer(self) -> None:
        assert self._backend
        for hook in self._hooks:
            hook.before(self._simulation)
        self._simulation.decide(self._simulation.tick + 1)
        self._backend.send()
        with self._connection.doing("giving its state"):
            now = self._backend.carla_world.get_snapshot().timestamp.elapsed_seconds
        self.counts["ticks"] += 1
        self.counts["late"] += now - self._backend.snapshot.timestamp.elapsed_seconds > 0.75 * self._settings.dt


def _step_of(world: Any) -> float:
    return min(max(round(world.get_settings().fixed_delta_seconds or FREE_RUNNING_DT, 6), LEAST_DT), MOST_DT)


def _as_hero(entry: Enter) -> Enter:
    """The entry with the ego's kind, so that the first vehicles start around it."""
    return replace(entry, body=entry.body._replace(kind="ego"))


def _lateness(counts: Mapping[str, int]) -> str:
    late, steps = counts["late"] + counts["missed"], max(counts["ticks"] + counts["missed"], 1)
    advice = " The world ticks too fast for a separate process: call CarlaTraffic.tick from its owner."
    return f"Controls were late in {late:,} of {steps:,} steps.{advice * (late > TOO_LATE * steps)}"


def follow_world(connection: CarlaConnection, duration: float | None, flags: Mapping[str, Any]) -> dict[str, int]:
    """Drive traffic until Ctrl-C, or for `duration` simulated seconds. The world may pause while its server answers."""
    settings_from_flags({"duration": duration})
    with CarlaTraffic(connection.client, **flags) as traffic, suppress(KeyboardInterrupt):
        seen, worlds, late, asked_at, told_at = None, 0, 0, time.monotonic(), time.monotonic()
        counts = traffic.counts
        while duration is None or traffic.seconds < duration:
            with connection.doing("giving its state"):
                world = connection.client.get_world()
                if (now := (world.id, world.get_snapshot().frame)) == seen:
                    if time.monotonic() - asked_at > CONNECT_TIMEOUT:
                        connection.client.get_server_version()
                        asked_at = time.monotonic()
                    with suppress(RuntimeError):
                        world.wait_for_tick(POLL_SECONDS)
                    continue
            seen = now
            traffic.tick()
            if counts["worlds"] > worlds:
                say("Attached to the new world." if worlds else "Attached. Ctrl-C ends it.")
                worlds = counts["worlds"]
            if counts["late"] + counts["missed"] > late and time.monotonic() - told_at > REPORT_EVERY:
                say(_lateness(counts))
                late, told_at = counts["late"] + counts["missed"], time.monotonic()
    say(f"Adopted: {counts['adopted']}. Collisions: {counts['collisions']}. {_lateness(counts)}")
    return dict(counts)
