description: A driver in the next lane loses sight of the markings, and drifts towards the stack.
map: highway
duration: 12
place: {kind: road, lane: 2, open_road: 180}
actors:
  drifter:
    style: distracted
    lane: outer
    pace: 1.0
    ahead: [3, 10]
    do:
      - when: {time: [1, 3]}
        lapse: drift
        for: [3, 4]
expect: {actor: drifter, type: cut_in}
