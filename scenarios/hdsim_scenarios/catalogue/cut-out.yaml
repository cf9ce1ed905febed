description: The van ahead swerves round a stopped car that it has been hiding.
map: highway
duration: 15
place: {kind: road, open_road: 150}
actors:
  van:
    kind: van
    pace: 1.0
    headway: [1.1, 1.6]
    do:
      - when: {time: 1.5}
        change_lane: away
        for: 1.6
  stopped:
    speed: 0
    of: van
    headway: [3.3, 3.8]
expect: {actor: stopped, type: lead_stopped}
