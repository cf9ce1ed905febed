description: The car ahead brakes to a stop, as hard as those in real rear-end crashes did.
map: town
duration: 15
place: {kind: road, open_road: 150}
actors:
  lead:
    pace: 1.0
    headway: [1.0, 1.8]
    do:
      # Weighted deciles of the 77 crashes in QUADRIS (Wu et al., MIT licence) whose lead car braked at over 1.5 m/s².
      - when: {time: [1, 2.5]}
        brake: {quantiles: [1.55, 1.6, 1.7, 1.8, 2.0, 2.3, 2.6, 3.0, 3.4, 5.4, 8.9]}
expect: {actor: lead, type: lead_braking}
