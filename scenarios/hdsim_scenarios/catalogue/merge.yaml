description: A driver whose lane is ending overlooks the stack, and merges just ahead of it.
map: highway
duration: 15
place: {kind: merge}
actors:
  merger:
    style: distracted
    lane: ending
    pace: [0.8, 0.9]
    headway: [0.6, 1.1]
    do:
      - lapse: overlook
        for: 8
expect: {actor: merger, type: cut_in}
