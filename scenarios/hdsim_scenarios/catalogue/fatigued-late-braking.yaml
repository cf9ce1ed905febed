description: A fatigued driver ahead of the stack is slow to see the car in front brake, and then brakes hard.
map: highway
duration: 15
place: {kind: road, open_road: 180}
actors:
  tired:
    style: fatigued
    severity: [1.2, 1.8]
    driven_for: 600
    pace: 1.0
    headway: [1.1, 1.6]
  lead:
    pace: 1.0
    of: tired
    headway: [0.8, 1.1]
    do:
      - when: {time: [0.5, 1.5]}
        brake: [6, 8]
expect: {actor: tired, type: lead_braking}
