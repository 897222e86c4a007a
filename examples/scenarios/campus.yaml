# Couriers wander over a depot and a port, through a tunnel with no coverage, while a ferry keeps to its timetable.
duration: 3m
domains: [depot, port]
areas:
  - { name: hall, domain: depot, link: wifi, neighbours: [cold-room, yard] }
  - { name: cold-room, domain: depot, link: bluetooth }
  - { name: yard, domain: depot, link: { profile: lte, loss: 3% } }
  - { name: tunnel, neighbours: [yard, quay], dwell: 5s to 10s }
  - { name: quay, domain: port, link: wifi }
  - { name: sea, domain: port, link: satellite }
devices:
  - { id: office@depot, in: hall, app: ./claims.js }
  - id: courier@depot
    count: 4
    app: ./courier.js
    settings: { everyMs: 5000, damaged: 0.05 }
    wander: { dwell: 20s to 40s, travel: 0s to 2s, among: [hall, cold-room, yard, tunnel, quay] }
  - id: ferry@port
    in: quay
    moves: [{ at: 30s, to: sea }, { at: 150s, to: quay }]
outages:
  - { area: yard, at: 1m, for: 15s }
workload:
  - { style: reqres, from: ferry@port, to: office@depot, rate: 1/5s }
expect:
  - { method: publish, delivered: 100% }
  - { from: ferry@port, latency: 500ms, percentile: 90 }
  - { style: reqres, failed: 0% }
  - { to: office@depot, backlog: 20 }
