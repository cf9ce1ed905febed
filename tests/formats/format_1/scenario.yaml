format: 1
description: The car ahead brakes for a red light.
map: crossroads.xodr
duration: 8
place: {kind: junction, control: lights, light: red, turn: straight}
ego: {speed: 10}
actors:
  lead:
    style: style.json
    headway: [1.0, 1.4]
    do:
      - when: {time: 1}
        brake: {quantiles: [4, 5, 7]}
fail: [clearance < 0.5]
expect: {actor: lead, type: lead_braking}
