description: A pedestrian runs into the road from behind a parked van.
map: town
duration: 15
place: {kind: road, open_road: 60, max_limit: 25}
ego: {lead_in: 4}
actors:
  van:
    kind: van
    lane: kerb
    of: place
    ahead: 0
  pedestrian:
    kind: pedestrian
    lane: kerb
    of: van
    ahead: 3.6
    do:
      - when: {ttc: [1.5, 2.2]}
        cross: [1.8, 3]
expect: {actor: pedestrian, type: pedestrian}
