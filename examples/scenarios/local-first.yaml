# Two visitors keep calling each other in the depot while both their homes are down, and then cut off.
duration: 3m

domains: [north, south, depot]

devices:
  - id: scanner@north
    moves: [{ at: 10s, to: depot }]
  - id: printer@south
    moves: [{ at: 30s, to: depot }]

outages:
  - { mediator: [north, south], at: 20s, for: 70s }
  - { partition: depot, at: 2m, for: 50s }

workload:
  - { style: reqres, from: scanner@north, to: printer@south, rate: 5/s }
  - { style: reqres, from: printer@south, to: scanner@north, rate: 1/s }
  - { style: oneway, from: printer@south, to: scanner@north, rate: 1/s, at: 40s }
