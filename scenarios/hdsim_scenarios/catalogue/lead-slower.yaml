description: The stack comes up behind a much slower truck.
map: highway
duration: 15
place: {kind: road, open_road: 180}
actors:
  slow:
    kind: truck
    pace: [0.25, 0.5]
    headway: [2, 3.5]
expect: {actor: slow, type: lead_slower}
