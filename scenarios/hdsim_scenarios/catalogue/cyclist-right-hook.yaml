description: The stack turns right while a cyclist rides straight on along the kerb.
map: town
duration: 18
place: {kind: junction, turn: right}
actors:
  cyclist:
    kind: cyclist
    lane: kerb
    speed: [4, 6]
    late: [-0.8, 0.4]
expect: {actor: cyclist, type: cyclist}
