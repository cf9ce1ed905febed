description: An aggressive driver, to whom gaps look longer than they are, pulls out round a truck just ahead of the stack.
map: highway
duration: 12
place: {kind: road, open_road: 350}
actors:
  cutter:
    style: aggressive
    severity: [1.4, 2.0]
    lane: outer
    pace: 1.0
    headway: [0.8, 1.1]
  truck:
    kind: truck
    lane: outer
    pace: 0.7
    of: cutter
    headway: 2.6
expect: {actor: cutter, type: cut_in}
