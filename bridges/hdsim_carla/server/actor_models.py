"""The vehicles, people and props that can be spawned. Vehicles and people have the boxes that CARLA reports."""

from typing import NamedTuple


class Model(NamedTuple):
    kind: str  # the engine's
    length: float  # m
    width: float
    height: float
    centre: float = 0.0  # m by which the middle of the box is ahead of the origin
    wheelbase: float = 0.0
    mass: float = 80.0  # kg
    generation: int = 1
    special: str = ""


VEHICLES = {
    "audi.a2": Model("car", 3.705, 1.789, 1.549, 0.0, 2.41, 1370),
    "audi.etron": Model("car", 4.856, 2.033, 1.649, -0.004, 2.93, 2370, 1, "electric"),
    "audi.tt": Model("car", 4.181, 1.994, 1.385, 0.0, 2.51, 1300),
    "bmw.grandtourer": Model("car", 4.611, 2.242, 1.667, 0.0, 2.78, 1500),
    "chevrolet.impala": Model("car", 5.357, 2.033, 1.411, 0.0, 2.95, 1700),
    "citroen.c3": Model("car", 3.988, 1.851, 1.617, 0.0, 2.54, 1200),
    "dodge.charger_2020": Model("car", 5.008, 1.882, 1.535, -0.005, 3.05, 1920, 2),
    "dodge.charger_police": Model("car", 4.974, 2.038, 1.542, 0.024, 3.05, 1900, 1, "emergency"),
    "dodge.charger_police_2020": Model("car", 5.238, 1.930, 1.638, 0.109, 3.05, 1920, 2, "emergency"),
    "ford.crown": Model("car", 5.366, 1.801, 1.575, 0.185, 2.91, 1850, 2, "taxi"),
    "ford.mustang": Model("car", 4.718, 1.895, 1.301, 0.032, 2.74, 1500),
    "jeep.wrangler_rubicon": Model("car", 3.866, 1.905, 1.878, 0.0, 2.42, 1850),
    "lincoln.mkz_2017": Model("car", 4.902, 2.128, 1.511, 0.004, 2.85, 1850),
    "lincoln.mkz_2020": Model("car", 4.892, 1.837, 1.490, -0.006, 2.86, 1700, 2),
    "mercedes.coupe": Model("car", 5.027, 2.152, 1.651, 0.0, 2.90, 1800),
    "mercedes.coupe_2020": Model("car", 4.674, 1.812, 1.442, -0.003, 2.84, 1700, 2),
    "micro.microlino": Model("car", 2.207, 1.481, 1.376, 0.0, 1.50, 510, 1, "electric"),
    "mini.cooper_s": Model("car", 3.806, 1.970, 1.475, 0.0, 2.47, 1200),
    "mini.cooper_s_2021": Model("car", 4.553, 2.097, 1.767, -0.031, 2.80, 1400, 2),
    "nissan.micra": Model("car", 3.633, 1.845, 1.501, 0.0, 2.43, 1000),
    "nissan.patrol": Model("car", 4.605, 1.932, 1.855, -0.057, 2.80, 2300),
    "nissan.patrol_2021": Model("car", 5.566, 2.150, 2.045, 0.028, 3.20, 2700, 2),
    "seat.leon": Model("car", 4.193, 1.816, 1.474, 0.0, 2.58, 1300),
    "tesla.model3": Model("car", 4.792, 2.163, 1.488, 0.029, 2.88, 1850, 1, "electric"),
    "toyota.prius": Model("car", 4.514, 2.007, 1.525, 0.002, 2.70, 1380, 1, "electric"),
    "ford.ambulance": Model("van", 6.366, 2.351, 2.431, -0.289, 3.70, 3500, 2, "emergency"),
    "mercedes.sprinter": Model("van", 5.915, 1.988, 2.561, -0.011, 3.66, 2500, 2),
    "volkswagen.t2": Model("van", 4.480, 2.069, 2.038, 0.001, 2.40, 1300),
    "volkswagen.t2_2021": Model("van", 4.442, 1.775, 1.987, 0.117, 2.40, 1300, 2),
    "carlamotors.carlacola": Model("truck", 5.204, 2.627, 2.467, 0.0, 3.20, 5500),
    "carlamotors.european_hgv": Model("truck", 7.936, 2.891, 3.462, 0.013, 4.60, 9000, 2),
    "carlamotors.firetruck": Model("truck", 8.468, 2.891, 3.827, -0.253, 4.80, 12000, 2, "emergency"),
    "tesla.cybertruck": Model("truck", 6.274, 2.390, 2.098, 0.0, 3.81, 3000, 1, "electric"),
    "mitsubishi.fusorosa": Model("bus", 10.273, 3.944, 4.253, -0.445, 5.60, 7000, 2),
    "harley-davidson.low_rider": Model("motorcycle", 2.350, 0.766, 1.649, 0.0, 1.63, 380),
    "kawasaki.ninja": Model("motorcycle", 2.044, 0.797, 1.523, 0.0, 1.40, 270),
    "vespa.zx125": Model("motorcycle", 1.817, 0.866, 1.590, 0.01, 1.29, 190),
    "yamaha.yzf": Model("motorcycle", 2.191, 0.866, 1.530, 0.0, 1.40, 270),
    "bh.crossbike": Model("cyclist", 1.509, 0.866, 1.612, 0.0, 1.00, 90),
    "diamondback.century": Model("cyclist", 1.656, 0.582, 1.620, 0.0, 1.02, 90),
    "gazelle.omafiets": Model("cyclist", 1.843, 0.659, 1.776, -0.01, 1.15, 95),
}


def _person(number: int) -> Model:
    generation = 1 if number < 15 else 2
    if number in (9, 10, 11, 48, 49):
        return Model("pedestrian", 0.5, 0.5, 1.1, mass=25.0, generation=generation, special="child")
    if number in (12, 13, 14):
        return Model("pedestrian", 0.375, 0.375, 1.3, mass=30.0, generation=generation, special="child")
    return Model("pedestrian", 0.375, 0.375, 1.86, generation=generation)


WALKERS = {f"pedestrian.{number:04d}": _person(number) for number in range(1, 52)}

# Sizes are those of such things in life. What is `flat` is driven over.
PROPS = {
    "barrel": Model("obstacle", 0.5, 0.5, 0.8),
    "box01": Model("obstacle", 0.65, 0.65, 0.7),
    "chainbarrier": Model("obstacle", 1.5, 0.25, 1.0),
    "constructioncone": Model("obstacle", 0.35, 0.35, 0.6),
    "container": Model("obstacle", 1.9, 1.1, 1.3),
    "dirtdebris01": Model("flat", 1.8, 1.5, 0.1),
    "dirtdebris02": Model("flat", 1.8, 1.5, 0.1),
    "streetbarrier": Model("obstacle", 1.2, 0.4, 1.1),
    "trafficcone01": Model("obstacle", 0.9, 0.9, 1.1),
    "trafficcone02": Model("obstacle", 0.45, 0.4, 1.2),
    "trafficwarning": Model("obstacle", 2.4, 2.9, 3.6),
    "vendingmachine": Model("obstacle", 1.1, 0.9, 2.1),
    "warningaccident": Model("obstacle", 1.3, 1.05, 1.85),
    "warningconstruction": Model("obstacle", 1.3, 1.05, 1.85),
}

MODELS = {
    f"{family}.{name}": model
    for family, members in (("vehicle", VEHICLES), ("walker", WALKERS), ("static.prop", PROPS))
    for name, model in members.items()
}


def most_like(kind: str, length: float, height: float) -> str:
    """The blueprint under which one of hdsim's own actors is shown. Its obstacles are parked cars."""
    kind = "car" if kind == "obstacle" else kind
    alike = (name for name, model in MODELS.items() if model.kind == kind and model.special != "emergency")
    return min(alike, key=lambda name: abs(MODELS[name].length - length) + abs(MODELS[name].height - height))
