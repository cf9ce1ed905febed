"""A stand-in with the members of ScenarioRunner's class that the agent's host uses."""

from pathlib import Path


class Provider:
    def __init__(self):
        self._carla_actor_pool = {}
        self._actor_velocity_map, self._actor_location_map, self._actor_transform_map = {}, {}, {}

    def set_client(self, client):
        pass

    def set_world(self, world):
        pass

    def actor_id_exists(self, number):
        return number in self._carla_actor_pool

    def register_actor(self, actor):
        self._actor_location_map[actor] = None

    def on_carla_tick(self):
        self._actor_location_map = {actor: actor.get_location() for actor in self._actor_location_map}

    def cleanup(self):
        """The real one destroys whatever is in the pool."""
        Path("destroyed.txt").write_text(str(len(self._carla_actor_pool)))


CarlaDataProvider = Provider()
