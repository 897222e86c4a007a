# Ten minutes in the life of the fleet. Run it with "npm start".
duration: 10m
domains: [north, south]

areas:
  - { name: depot, domain: north, link: wifi, neighbours: [road] }
  - { name: road, domain: north, link: lte, neighbours: [tunnel, town] }
  - { name: tunnel, neighbours: [town], dwell: 10s to 30s } # no domain, so no coverage
  - { name: town, domain: south, link: lte }

devices:
  - { id: hub@north, in: depot, app: ./server.js }
  - { id: van@north, count: 5, app: ./device.js, wander: { dwell: 30s to 2m } }

outages:
  - { mediator: south, at: 4m, for: 30s }

# A missed expectation makes the exit code 1, so this file can guard a build.
expect:
  - { method: delivered, delivered: 100% }
  - { method: destination, latency: 250ms, percentile: 90 }
