description: A driver looks but fails to see the stack, and turns out of a side road into its lane.
map: town
duration: 18
place: {kind: junction, control: none, turn: straight}
actors:
  joiner:
    style: distracted
    from: side
    faces: give_way
    path: joins
    late: [-1.2, -0.2]
    do:
      - lapse: overlook
        for: 16
expect: {actor: joiner, type: crossing_paths}
