description: An oncoming driver overlooks the stack, and turns across its path.
map: town
duration: 15
place: {kind: junction, control: lights, turn: straight}
actors:
  turner:
    style: distracted
    from: oncoming
    faces: give_way
    path: crosses
    late: [-0.8, 0.3]
    do:
      - lapse: overlook
        for: 12
expect: {actor: turner, type: turn_across_path}
