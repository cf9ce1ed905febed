"""CARLA's BehaviorAgent as a Leaderboard agent, for 1.0 and 2.x alike. See docs/carla.md.

`--stack-arg config=cautious` or `aggressive` chooses another of its behaviours.
"""

import carla
from agents.navigation.behavior_agent import BehaviorAgent
from leaderboard.autoagents.autonomous_agent import AutonomousAgent, Track
from srunner.scenariomanager.carla_data_provider import CarlaDataProvider

BEHAVIOURS = ("cautious", "normal", "aggressive")
REJOIN = 10  # points ahead, about a metre each


def get_entry_point():
    return "Behaviour"


class Behaviour(AutonomousAgent):
    def setup(self, path_to_conf_file):
        self.track = Track.MAP
        self._behaviour, self._driver = path_to_conf_file or "normal", None
        if self._behaviour not in BEHAVIOURS:
            raise ValueError(f"The config is '{self._behaviour}'; it must be one of {', '.join(BEHAVIOURS)}.")

    def set_global_plan(self, global_plan_gps, global_plan_world_coord):
        super().set_global_plan(global_plan_gps, global_plan_world_coord)
        self._ahead = list(global_plan_world_coord)  # the base class keeps only a thinned plan

    def run_step(self, input_data, timestamp) -> carla.VehicleControl:
        hero = CarlaDataProvider.get_hero_actor()
        here = hero.get_location()
        distances = [here.distance(pose.location) for pose, _ in self._ahead[:REJOIN]]
        del self._ahead[: distances.index(min(distances))]
        if self._driver is None:
            self._driver = BehaviorAgent(hero, self._behaviour, map_inst=CarlaDataProvider.get_map())
            self._follow(self._ahead)
        elif self._driver.done():  # it drops its plan when it moves over for a tailgater
            self._follow(self._ahead[REJOIN:] or self._ahead[-1:])
        return self._driver.run_step()

    def _follow(self, plan):
        road_map = CarlaDataProvider.get_map()
        self._driver.set_global_plan([(road_map.get_waypoint(pose.location), option) for pose, option in plan])
