description: The stack turns left across the path of an oncoming cyclist.
map: town
duration: 20
place: {kind: junction, turn: left}
actors:
  cyclist:
    kind: cyclist
    from: oncoming
    turn: straight
    faces: priority
    path: crosses
    late: [-1, 1]
expect: {actor: cyclist, type: cyclist}
