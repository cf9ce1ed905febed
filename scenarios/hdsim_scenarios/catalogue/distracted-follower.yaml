description: The driver behind looks away, and misses the stack slowing for a red light.
map: town
duration: 18
place: {kind: junction, control: lights, light: red}
actors:
  follower:
    style: distracted
    headway: [-1.4, -1.0]
    do:
      - when: {time: [0.2, 1]}
        lapse: glance
        for: [6, 8]
expect: {actor: follower, type: struck_from_behind}
