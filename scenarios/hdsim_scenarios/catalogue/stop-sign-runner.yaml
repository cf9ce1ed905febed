description: A distracted driver misses a stop sign, and crosses the stack's road.
map: town
duration: 15
place: {kind: junction, control: none, turn: straight}
actors:
  runner:
    style: distracted
    from: side
    faces: stop_sign
    path: crosses
    late: [-0.5, 0.6]
    do:
      - lapse: tunnel_vision
        for: 14
expect: {actor: runner, type: crossing_paths}
