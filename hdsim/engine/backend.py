"""The contract between the simulation loop and a world: the embedded engine, or another simulator."""

from typing import NamedTuple, Protocol

from hdsim.engine.bodies import Body
from hdsim.engine.state import World
from hdsim.jit import Record, Table


class Pose(NamedTuple):
    x: float
    y: float
    z: float
    heading: float
    speed: float = 0.0


class Backend(Protocol):
    """All that `Simulation` asks of a world. `hdsim_sim.backends` says how to add one."""

    can_snapshot: bool
    in_the_loop: bool  # True if the compiled loop steps this world, many ticks at a time, without calling `advance`
    world: World  # states of actors and lights after the last `advance`, for reading
    memory: tuple[Table, ...]  # the backend's own arrays, which a snapshot must hold besides `world`
    readings: list[Table] | None  # what another simulator reported after each step, if that is being kept

    def slot_of(self, actor: int) -> int | None:
        """The actor's row in `world.actors`, or None if it has gone."""

    def actor(self, actor: int) -> Record:
        """The actor's ACTOR row. The actor must be present."""

    def fit(self, actor: int, body: Body) -> Body:
        """The body closest to `body` that this world can simulate."""
        return body

    def spawn(self, actor: int, body: Body, pose: Pose, drives_on: bool = False) -> int:
        """Add an actor under an id that was never used, and return its slot in `world.actors`."""

    def destroy(self, actor: int) -> None: ...

    def set_pose(self, actor: int, pose: Pose) -> None: ...

    def apply_control(self, actor: int, accel: float, steer: float, indicator: int = 0, reverse: bool = False) -> None:
        """Set an actor's control, which stays in force until the next call."""

    def set_light(self, signal: int, state: int, seconds: float) -> None:
        """Hold a light in a state, after which it goes back to its programme."""

    def shift_lights(self, seconds: float) -> None:
        """Move every light ahead in its programme by `seconds`."""

    def release(self, actor: int) -> None:
        """In a world that is played from a record, let this actor's controls move it from now on."""
        return None

    def advance(self) -> None:
        """Simulate one tick."""

    def take_events(self) -> Table:
        """Collisions, departures and light changes since the last call, as EVENT rows."""
