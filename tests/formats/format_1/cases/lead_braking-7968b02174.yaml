format: 1
description: 'The stack had car 1 in view and in its path for 5.2 s, and did not stop short of it. A careful driver who reacts as late as 1.8 s before the impact avoids it. The crash happens among normal drivers too: it stays when all are made normal 5 s before it.'
map: maps/9233213276570e70/crossroads.xodr
duration: 10.2
hazard:
  failure: 7968b02174
  type: lead_braking
  verdict: at_fault
  actor: 1
  cue: 1.1
  cue_place: 11.0
  cue_speed: 10.0
  impact_place: 52.0
  keeps: nothing
ego:
  x: -109.0
  y: -1.75
  speed: 10.0
actors:
  1:
    style: style.json
    way: ['W:0:-1', 'WE:0:-1', 'E:0:1']
    pose: {x: -92.835, y: -1.75, speed: 13.89}
    do:
      - {at: 1.0, seat: {}}
      - {at: 1.0, drive: {accel: -4.24, steer: 0.0011}}
      - {at: 1.1, drive: {accel: -4.24, steer: 0.0006}}
      - {at: 1.2, drive: {accel: -4.24, steer: 0.0005}}
      - {at: 1.3, drive: {accel: -4.24, steer: 0.0002}}
      - {at: 1.6, drive: {accel: -4.24, steer: 0.0001}}
      - {at: 1.7, drive: {accel: -4.24}}
      - {at: 1.8, drive: {accel: -4.24, steer: -0.0001}}
      - {at: 1.9, drive: {accel: -4.24}}
      - {at: 2.0, drive: {accel: -4.24, steer: -0.0001}}
      - {at: 2.1, drive: {accel: -4.24}}
      - {at: 2.3, drive: {accel: -4.24, steer: -0.0001}}
      - {at: 2.4, drive: {accel: -4.24}}
      - {at: 2.6, drive: {accel: -4.24, steer: -0.0001}}
      - {at: 2.7, drive: {accel: -4.24}}
      - {at: 3.2, drive: {accel: -4.24, steer: -0.0001}}
      - {at: 3.3, drive: {accel: -4.24}}
      - {at: 4.4, drive: {accel: -2.369}}
      - {at: 4.5, drive: {accel: 0.0}}
lights:
  - {shift: 34.68}
styles:
  - {style: style.json, program: {baseline: [{kind: delay, amount: 0.3, spread: 0.05}, {kind: distance, amount: -0.1, spread: 0.22, wobble: 0.12, wobble_seconds: 20.0, where: [ahead]}, {kind: own_speed, amount: 0.02, spread: 0.035, wobble: 0.02, wobble_seconds: 15.0}, {kind: lane_offset, spread: 0.04, wobble: 0.17}], personality: [{kind: distance, amount: 0.35, spread: 0.12}, {kind: distance, amount: 0.4, spread: 0.12, where: [ahead, beside, behind]}, {kind: own_speed, amount: -0.15, spread: 0.04}, {kind: others_speed, amount: -0.2, spread: 0.08, where: [oncoming, crossing, behind]}, {kind: light_colour, amount: 1.0, spread: 0.5}, {kind: distance, amount: 0.4, spread: 0.08, where: [ahead]}], physiology: [{kind: delay, amount: 0.7, spread: 0.12}, {kind: lane_offset, wobble: 0.25, wobble_seconds: 8.0}, {kind: glance, amount: 0.05, spread: 0.03, wobble: 0.25, wobble_seconds: 2.5}], attention: [{kind: glance, amount: 1.0}], lapse_rate: 0.064, lapse_seconds: 1.9}}
route:
  id: WE:0:-1@0
  lanes: ['W:0:-1', 'WE:0:-1', 'E:0:1']
  start: 0
  points:
    - [0, -109.0, -1.75, 0.0, 'W:0:-1']
    - [97, -12.0, -1.75, 0.0, 'WE:0:-1']
    - [121, 12.0, -1.75, 0.0, 'E:0:1']
    - [206, 97.0, -1.75, 0.0, 'E:0:1']
