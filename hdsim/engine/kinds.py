"""The kinds of actor, and the ego's id."""

KIND_NAMES = ("ego", "car", "van", "truck", "bus", "motorcycle", "cyclist", "pedestrian", "obstacle")
EGO, CAR, VAN, TRUCK, BUS, MOTORCYCLE, CYCLIST, PEDESTRIAN, OBSTACLE = range(len(KIND_NAMES))
EGO_ID = 0  # the actor id of the vehicle that the stack under test drives
