# Two devices call each other in all four styles while both keep changing mediator over a bad radio link.
# Short enough to run with --live.
duration: 6s

links:
  access: { delay: 2ms, jitter: 4ms, loss: 10%, duplicate: 2% }
  backbone: { delay: 5ms }

domains: [north, south, east]

devices:
  - id: hub@north
    roam: { every: 1500ms }
  - id: robot@south
    roam: { every: 1200ms, order: random, gap: 200ms }

workload:
  - { style: reqres, from: robot@south, to: hub@north, rate: 50/s }
  - { style: oneway, from: robot@south, to: hub@north, rate: 50/s }
  - { style: notify, from: hub@north, to: robot@south, rate: 50/s }
  - { style: solres, from: hub@north, to: robot@south, rate: 5/s }
