# Five minutes in a warehouse of three halls. Robots roam, a van comes and goes, and things fail.
seed: 1
duration: 5m

links:
  access: { delay: 3ms, jitter: 4ms, loss: 2%, duplicate: 1% }
  backbone: { delay: 15ms, jitter: 5ms }

domains:
  - north
  - south
  - name: yard
    access: { delay: 30ms, jitter: 20ms, loss: 10% }

devices:
  - hub@north
  - id: robot@south # robot-1@south to robot-6@south
    count: 6
    groups: [pickers]
    roam: { every: 40s, order: random, gap: 2s }
  - id: van@yard
    joins: 45s
    moves:
      - { at: 2m, to: south, gap: 50s }
      - { at: 4m, to: yard }

outages:
  - { device: robot-2@south, at: 30s, for: 45s }
  - { mediator: south, at: 100s, for: 20s }
  - { partition: yard, at: 200s, for: 40s }

workload:
  - { style: reqres, from: robot@south, to: hub@north, rate: 2/s, work: 20ms }
  - { style: oneway, from: [robot@south, van@yard], to: hub@north, rate: 1/s, size: 200B }
  - { style: oneway, from: hub@north, to: van@yard, rate: 1/5s, size: 20KiB, lease: 10m }
  - { style: oneway, from: hub@north, to: group:pickers, rate: 1/2s }
  - { style: notify, from: hub@north, to: robot@south, rate: 1/s }
  - { style: solres, from: hub@north, to: robot@south, rate: 1/10s, lease: 5s }
