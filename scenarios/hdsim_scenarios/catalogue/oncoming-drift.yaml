description: An oncoming driver drifts over the centre line.
map: town
duration: 12
place: {kind: road, open_road: 60}
ego: {lead_in: 4}
actors:
  oncoming:
    style: distracted
    from: oncoming
    do:
      - when: {ttc: [2.8, 3.8]}
        lapse: drift
        for: 4
expect: {actor: oncoming, type: oncoming}
