# A van and a depot keep calling each other while radios, disks, clocks and power fail in turn.
duration: 3m

links:
  access: { delay: 5ms, jitter: 5ms, loss: 2%, burst: 4, reorder: 2%, corrupt: 1% }

domains: [depot, road]

devices:
  - office@depot
  - van@road

faults:
  - { kind: link, device: van@road, at: 5s, for: 20s, link: { udp: blocked } }
  - { kind: link, device: office@depot, at: 10s, for: 10s, link: { mtu: 1200, bandwidth: 20KiB } }
  - { kind: rebind, device: van@road, at: 30s }
  - { kind: deaf, device: van@road, at: 35s, for: 8s }
  - { kind: disk-full, mediator: road, at: 36s, for: 5s }
  - { kind: readdress, device: van@road, at: 50s }
  - { kind: clock-ahead, mediator: depot, at: 55s, by: 2d }
  - { kind: suspend, device: van@road, at: 60s, for: 40s }
  - { kind: throttle, device: office@depot, at: 105s, for: 10s, by: 1s }

outages:
  - { mediator: road, at: 70s, for: 10s, by: power-cut }
  - { mediator: depot, at: 120s, for: 5s, by: wipe }

workload:
  - { style: reqres, from: van@road, to: office@depot, rate: 2/s }
  - { style: oneway, from: office@depot, to: van@road, rate: 2/s, size: 2KiB }
