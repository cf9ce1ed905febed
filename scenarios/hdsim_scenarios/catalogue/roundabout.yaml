description: The stack comes to a roundabout just as an aggressive driver comes round it.
map: roundabout
duration: 20
place: {kind: roundabout}
actors:
  circulating:
    style: aggressive
    from: side
    faces: priority
    path: joins
    late: [-1, 0.5]
expect: {actor: circulating, type: crossing_paths}
