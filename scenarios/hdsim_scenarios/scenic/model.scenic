"""hdsim's world model: Scenic's driving domain, with the names that its CARLA model adds."""

from hdsim_scenarios.scenic.maps import own_map_loading as _own_map_loading

param map = 'town'

with _own_map_loading():
    from scenic.domains.driving.model import *

import hdsim_scenarios.scenic.blueprints as blueprints
from hdsim_scenarios.scenic.actions import *
from hdsim_scenarios.scenic.actor_adapter import Movable, OnFoot, Wheeled
from hdsim_scenarios.scenic.behaviors import *
from hdsim_scenarios.scenic.lights import *
from hdsim_scenarios.scenic.simulator import HdsimSimulator

param timestep = 0.1
param weather = 'clear'
param out = None
param route_length = None
param hdsim_seed = DiscreteRange(0, 2**31 - 1)  # part of the scene, so that Scenic's own replays have the same drivers

simulator HdsimSimulator(timestep=globalParameters.timestep, out=globalParameters.out)

class HdsimActor(Movable, DrivingObject):
    adapter: None
    kind: 'obstacle'
    blueprint: None
    defaultWidth: 0.5
    defaultLength: 0.5
    defaultHeight: 0.5
    width: blueprints.size(self.blueprint, 'width', self.defaultWidth)
    length: blueprints.size(self.blueprint, 'length', self.defaultLength)
    height: blueprints.size(self.blueprint, 'height', self.defaultHeight)

CarlaActor = HdsimActor

class Vehicle(HdsimActor, Vehicle, Wheeled):
    kind: 'car'
    route: None
    defaultWidth: 2
    defaultLength: 4.5
    defaultHeight: 1.5

class Car(Vehicle):
    @property
    def isCar(self):
        return True

class NPCCar(Car):
    pass

class Van(Vehicle):
    kind: 'van'
    defaultWidth: 2
    defaultLength: 5.3
    defaultHeight: 2.3

class Truck(Vehicle):
    kind: 'truck'
    defaultWidth: 2.5
    defaultLength: 7.5
    defaultHeight: 3.2

class Bus(Vehicle):
    kind: 'bus'
    defaultWidth: 2.5
    defaultLength: 11
    defaultHeight: 3.2

class Motorcycle(Vehicle):
    kind: 'motorcycle'
    defaultWidth: 0.8
    defaultLength: 2.2
    defaultHeight: 1.5

class Bicycle(Vehicle):
    kind: 'cyclist'
    defaultWidth: 0.65
    defaultLength: 1.8
    defaultHeight: 1.7

class Pedestrian(HdsimActor, Pedestrian, OnFoot):
    kind: 'pedestrian'
    defaultHeight: 1.75

class Prop(HdsimActor):
    category: None
    blueprint: Uniform(*blueprints.blueprintsInCategory(self.category)) if self.category else None
    regionContainedIn: road
    position: new Point on road
    parentOrientation: Range(0, 360) deg

class Advertisement(Prop):
    category: 'advertisement'

class ATM(Prop):
    category: 'atm'

class Barrel(Prop):
    category: 'barrel'

class Barrier(Prop):
    category: 'barrier'

class Bench(Prop):
    category: 'bench'

class Box(Prop):
    category: 'box'

class BusStop(Prop):
    category: 'busStop'

class Case(Prop):
    category: 'case'

class Chair(Prop):
    category: 'chair'

class Cone(Prop):
    category: 'cone'

class Container(Prop):
    category: 'container'

class CreasedBox(Prop):
    category: 'creasedbox'

class Debris(Prop):
    category: 'debris'

class Garbage(Prop):
    category: 'garbage'

class Gnome(Prop):
    category: 'gnome'

class IronPlate(Prop):
    category: 'ironplate'

class Kiosk(Prop):
    category: 'kiosk'

class Mailbox(Prop):
    category: 'mailbox'

class PlantPot(Prop):
    category: 'plantpot'

class Table(Prop):
    category: 'table'

class TrafficWarning(Prop):
    category: 'trafficwarning'

class Trash(Prop):
    category: 'trash'

class VendingMachine(Prop):
    category: 'vendingMachine'
