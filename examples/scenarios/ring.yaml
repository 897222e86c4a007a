# Four sites in a ring, and a ship behind a NAT. A link fails and later a mediator, and calls go the other way round.
duration: 90s

domains:
  - { name: north, mesh: false, join: east }
  - { name: east, mesh: false, join: south }
  - { name: south, mesh: false, join: west }
  - { name: west, mesh: false, join: north }
  - { name: ship, mesh: false, join: [east, south], nat: true }

devices:
  - hub@north
  - crane@ship
  - id: van@west
    roam: { every: 25s, among: [west, south] }

outages:
  - { link: [north, east], at: 10s, for: 35s }
  - { mediator: east, at: 55s, for: 35s, by: power-cut }

workload:
  - { style: reqres, from: [crane@ship, van@west], to: hub@north, rate: 1/s }
  - { style: notify, from: hub@north, to: [crane@ship, van@west], rate: 1/2s }

expect:
  - { style: reqres, failed: 0% }
  - { latency: 10s }
