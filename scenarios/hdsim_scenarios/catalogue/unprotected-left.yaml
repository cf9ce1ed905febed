description: The stack turns left across a driver who is going faster than it thinks.
map: town
duration: 20
place: {kind: junction, turn: left}
actors:
  oncoming:
    style: aggressive
    severity: [1, 1.5]
    from: oncoming
    turn: straight
    faces: priority
    path: crosses
    late: [-1, 1]
expect: {actor: oncoming, type: turn_across_path}
