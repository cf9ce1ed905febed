description: A driver who has not seen the stack beside it changes lane to pass a truck.
map: highway
duration: 12
place: {kind: road, lane: 2, open_road: 250}
actors:
  changer:
    style: distracted
    lane: outer
    pace: 1.0
    headway: [0.4, 0.8]
    do:
      - lapse: overlook
        for: 8
  truck:
    kind: truck
    lane: outer
    pace: 0.7
    of: changer
    headway: 2.6
expect: {actor: changer, type: cut_in}
