"""Removes the actors that an earlier run left in CARLA's world, as `hdsim carla clean` does."""

from collections.abc import Iterable
from typing import Any

from hdsim_carla.backend.blueprint_matching import OWN_ROLE
from hdsim_carla.backend.connection import CarlaConnection


def remove_leftovers(connection: CarlaConnection, world: Any, known: Iterable[int] = ()) -> int:
    """Destroy the `known` actors, those with our role, a hero that carries our sensor, and whatever they carry."""
    actors = {actor.id: actor for actor in world.get_actors()}
    parents = {number: actor.parent.id for number, actor in actors.items() if actor.parent is not None}
    ours = {number for number, actor in actors.items() if actor.attributes.get("role_name") == OWN_ROLE}
    ours |= actors.keys() & set(known)
    ours |= {parents[number] for number in ours & parents.keys()}
    ours |= {number for number, parent in parents.items() if parent in ours}
    attached_first = sorted(ours, key=lambda number: number not in parents)
    responses = connection.send([connection.carla.command.DestroyActor(number) for number in attached_first])
    return sum(not response.has_error() for response in responses)


def clean(connection: CarlaConnection) -> int:
    """Remove leftovers, and let the world and its lights run by themselves. Returns how many were removed."""
    with connection.doing("being cleaned"):
        world = connection.client.get_world()
        settings = world.get_settings()
        if settings.synchronous_mode:
            settings.synchronous_mode, settings.fixed_delta_seconds = False, None
            world.apply_settings(settings)
        world.wait_for_tick(connection.timeout)  # what was spawned since the last frame is listed only in the next
        world.freeze_all_traffic_lights(False)
        removed = remove_leftovers(connection, world)
        world.wait_for_tick(connection.timeout)
    return removed
