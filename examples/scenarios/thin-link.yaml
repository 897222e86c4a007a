# A ship uploads its log over a satellite, while its vans report where they are. The stop order must not wait for either.
duration: 3m
domains:
  - port
  - { name: ship, backbone: { delay: 300ms, bandwidth: 256kbit/s }, keepalive: 1m }
devices:
  - office@port
  - bridge@ship
  - { id: van@port, count: 3, in: road, keepalive: 1m }
areas:
  - { name: road, domain: port, link: { delay: 40ms, bandwidth: 64kbit/s, buffer: 10s } }
outages:
  - { device: van-1@port, at: 30s, for: 1m }
workload:
  - { style: oneway, from: bridge@ship, to: office@port, rate: 10/s, size: 10kB, for: 1m }
  - { style: reqres, from: bridge@ship, to: office@port, rate: 1/2s, priority: urgent }
  - { style: oneway, from: van@port, to: office@port, rate: 1/s, replace: position }
expect:
  - { priority: urgent, latency: 700ms }
  - { delivered: 100% }
  - { device: van@port, bytes: 100kB }
