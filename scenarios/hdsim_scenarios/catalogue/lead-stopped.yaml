description: A vehicle has broken down in the stack's lane.
map: highway
duration: 15
place: {kind: road, open_road: 150}
actors:
  stopped:
    kind: car
    speed: 0
    headway: [3, 5]
expect: {actor: stopped, type: lead_stopped}
