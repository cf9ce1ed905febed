description: A distracted driver misses a red light, and crosses while the stack has green.
map: town
duration: 15
place: {kind: junction, control: lights, turn: straight}
actors:
  runner:
    style: distracted
    from: side
    faces: red_light
    path: crosses
    late: [-0.5, 0.6]
    do:
      - lapse: tunnel_vision
        for: 14
expect: {actor: runner, type: crossing_paths}
