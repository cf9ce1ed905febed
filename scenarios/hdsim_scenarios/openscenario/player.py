"""`Player`: steps a storyboard beside the simulation, and turns what it does into interventions."""

from collections.abc import Mapping, Sequence
from typing import Any

from hdsim.engine.kinds import EGO_ID
from hdsim.engine.state import ACTIVE, COLLISION
from hdsim.jit import Table
from hdsim_scenarios.evaluators import PassCriteria
from hdsim_scenarios.format.logical_schema import Common
from hdsim_scenarios.openscenario.entities import Entity
from hdsim_scenarios.openscenario.roles import STACK, Role
from hdsim_scenarios.openscenario.storyboard import Storyboard
from hdsim_sim.settings import SCRIPT
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import AssignDriver, Drive, Enter, Follow, Leave, SetLight

AFTERMATH = 12.0  # s for which the others' trajectories go on after the ego's crash, for replays that avoid it
FOR_GOOD = 1e6  # s for which a light is held
KEPT_UP = 0.5  # share of its scripted distance, with which the ego has taken the test even if it met nobody


class Player(PassCriteria):
    """`distance` is the metres that the ego covers if the file drives it."""

    def __init__(self, storyboard: Storyboard, roles: Mapping[str, Role], distance: float) -> None:
        self._storyboard, self._stage, self._distance = storyboard, storyboard.stage, distance
        has_stack = any(role.by == STACK for role in roles.values())
        super().__init__(Common.model_validate({"pass": list(dict.fromkeys(self._stage.criteria * has_stack))}))
        self._roles = {self._stage.entities[name]: role for name, role in roles.items()}
        self._ego = next(own for own, role in self._roles.items() if role.id == EGO_ID)
        self._entered: set[Entity] = set()
        self._sent: dict[Entity, tuple[tuple[float, ...] | None, int]] = {}  # the last pose and indicator
        self._has_driven = False  # the stack

    def start(self, simulation: Simulation) -> None:
        """The storyboard has been started, and its entities are in the timeline's first state."""
        self._entered = {own for own in self._roles if own.is_present}
        for own in (own for own in self._roles if own.is_present):
            self._switch(simulation, own, not self._roles[own].waits)
        self._step(simulation)

    def before(self, simulation: Simulation) -> int:
        return simulation.tick + 1

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        super().after(simulation, events, rows)
        has_crashed = len(events) and ((events["kind"] == COLLISION) & (events["actor"] == EGO_ID)).any()
        if has_crashed and simulation.settings.after_collision == "stop":
            self._look_ahead(simulation)
            return True
        self._read(simulation)
        self._step(simulation)
        return self.is_over

    def _read(self, simulation: Simulation) -> None:
        """Copy the states of those whom the storyboard does not move. A wreck is one of them."""
        for own in self._entered:
            if (slot := simulation.backend.slot_of(self._roles[own].id)) is None:
                own.delete()
            elif not own.is_scripted or simulation.world.actors["status"][slot] != ACTIVE:
                own.is_scripted = False
                own.copy_from(simulation.world.actors[slot])
                own.account(simulation.settings.dt)

    def _step(self, simulation: Simulation) -> None:
        stage, tick = self._stage, simulation.tick
        self._storyboard.evaluate(simulation.settings.dt)
        if self._storyboard.is_over and tick:
            self.is_over = True
            return
        for own, role in self._roles.items():
            if own.is_present != (own in self._entered):
                self._come_or_go(simulation, own, role)
        for own, is_on in stage.switches:
            if own in self._entered:
                self._switch(simulation, own, is_on)
        for setting in stage.signals.changes:
            simulation.apply(SetLight(tick, int(setting.light or 0), setting.colour, FOR_GOOD))
        stage.switches, stage.signals.changes = [], []
        self._storyboard.move()
        self._has_driven |= not self._ego.is_scripted
        for own, role in self._roles.items():
            if own.is_scripted and own.is_present:
                (last, shown), pose = self._sent.get(own, (None, 0)), own.pose
                if pose != last or role.id == EGO_ID:  # one who stands needs no more, unless a stack would drive off
                    simulation.apply(Follow(tick, role.id, (pose,)))
                if own.indicator != shown and role.id != EGO_ID:
                    simulation.apply(Drive(tick, role.id, 0.0, indicator=own.indicator))
                self._sent[own] = (None if pose.speed else pose), own.indicator

    def _come_or_go(self, simulation: Simulation, own: Entity, role: Role) -> None:
        if role.id == EGO_ID:
            raise own.node.unsupported(" as the ego, since the file deletes it")
        if not own.is_present:
            self._entered.remove(own)
            simulation.apply(Leave(simulation.tick, role.id, "deleted"))
            return
        if role.id in simulation.styles:  # an id is never used twice
            role = self._roles[own] = role._replace(id=max(simulation.styles) + len(self._roles))
        own.is_scripted = True
        self._entered.add(own)
        self._sent.pop(own, None)
        simulation.apply(Enter(simulation.tick, role.id, role.body, own.pose, None, "added"))
        self._switch(simulation, own, not role.waits)

    def _switch(self, simulation: Simulation, own: Entity, is_on: bool) -> None:
        """Hand an entity over to the stack or its driver, or take it back."""
        role, slot = self._roles[own], simulation.backend.slot_of(self._roles[own].id)
        if role.by == SCRIPT or is_on != own.is_scripted or simulation.world.actors["status"][slot] != ACTIVE:
            return
        own.is_scripted = not is_on
        self._sent.pop(own, None)
        for action in list(own.actions.values()) if is_on else ():
            if action.private.needs_script:
                action.drop(own)
        if role.by != STACK:
            lane = int(simulation.world.actors["lane"][slot])
            way = role.way[role.way.index(lane) :] if lane in role.way else ()
            simulation.apply(AssignDriver(simulation.tick, role.id, role.by if is_on else None, way=way))

    def _look_ahead(self, simulation: Simulation) -> None:
        """Play on with an ego that was never hit, so that the others have somewhere to go in a counterfactual."""
        dt = simulation.settings.dt
        self._ego.is_scripted = True
        poses = {
            own: list[Any]() for own in self._roles if own in self._sent and own.is_scripted and own is not self._ego
        }
        for _ in range(round(AFTERMATH / dt) if poses else 0):
            self._storyboard.step(dt)
            for own, found in poses.items():
                found += [own.pose] * own.is_present
        for own, found in poses.items():
            if any(each.speed for each in found) or self._sent[own][0] is None:
                simulation.apply(Follow(simulation.tick, self._roles[own].id, tuple(found)))

    def summary(self, events: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        return {"actor_ids": {own.name: role.id for own, role in self._roles.items()}}

    def findings(self, simulation: Simulation, review: Mapping[str, Any]) -> dict[str, Any]:
        has_stack, crashed = (
            self._roles[self._ego].by == STACK,
            any(each["actor"] == EGO_ID for each in self.collisions),
        )
        notes = [*self._stage.document.notes, *self._notes(simulation, crashed)]
        others = (role.id for role in self._roles.values() if role.id != EGO_ID)
        met = (
            crashed
            or self._ego.travelled >= KEPT_UP * self._distance
            or any(self.has_met(each, simulation.settings.dt) for each in others)
        )
        if waiting := [] if self.is_over or crashed else self._storyboard.still_waiting(self._ego):
            notes.append(f"The test never began: the start trigger of the event {waiting[0]!r:.60} did not fire.")
        return super().findings(simulation, review) | {
            "encountered": met and not waiting and (self._has_driven or not has_stack),
            "notes": notes,
        }

    def _notes(self, simulation: Simulation, crashed: bool) -> list[str]:
        stage, notes = self._stage, []
        if self._roles[self._ego].by == STACK and not self._has_driven:
            notes.append(
                f"The stack never drove: the episode ended before the file handed {self._ego.name!r:.60} over."
            )
        for own, tags in stage.left_out.items():
            who = "The stack" if self._roles[own].by == STACK else "A driver"
            if self._roles[own].by != SCRIPT:
                notes.append(f"{who} moved {own.name!r:.60}, so these were not carried out for it: {', '.join(tags)}.")
        if not (self.is_over or crashed) and simulation.status == "running":
            notes.append("The storyboard had not ended when the episode's time was up. --duration sets that time.")
        weather = simulation.settings.weather
        if any(t > 0.0 and each.weather != weather for t, each in stage.environments):
            notes.append(f"The file changes the weather as it runs. Here it stays {weather}.")
        return notes
