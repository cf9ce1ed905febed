description: An aggressive driver, to whom gaps look longer than they are, pulls out round a truck just ahead of the stack.
map: highway
duration: 12
place: {kind: road, lane: 2, open_road: 250}
actors:
  cutter:
    style: aggressive
    severity: [1.3, 1.8]
    lane: outer
    pace: 1.0
    headway: [0.7, 1.0]
  truck:
    kind: truck
    lane: outer
    pace: 0.75
    of: cutter
    headway: 1.7
expect: {actor: cutter, type: cut_in}
