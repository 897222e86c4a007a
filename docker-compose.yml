# Three mediators in a realm, and a fleet that roams among them. See docs/operations/mediator.md.
#
#   docker compose up --build --detach
#   docker compose exec north cat /keys/admin-token   # for the console at http://127.0.0.1:7402
name: esperanto

x-service: &service
  build: { context: ., target: demo }
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ['no-new-privileges:true']

x-mediator: &mediator
  <<: *service
  restart: unless-stopped
  depends_on:
    realm: { condition: service_completed_successfully }
  environment:
    ESPERANTO_CREDENTIALS: /keys/mediator.pem
    ESPERANTO_JOIN: north:7401,south:7401,east:7401
    ESPERANTO_ADMIN: 0.0.0.0:7402
    ESPERANTO_ADMIN_TOKEN_FILE: /keys/admin-token

services:
  realm:
    <<: *service
    entrypoint: [node, tools/docker/make-realm.js]
    command: [/realm, /issued]
    healthcheck: { disable: true }
    network_mode: none
    volumes:
      - realm:/realm
      - north-keys:/issued/north
      - south-keys:/issued/south
      - east-keys:/issued/east
      - fleet-keys:/issued/fleet

  north:
    <<: *mediator
    command: [mediator, --advertise, 'north:7401']
    volumes: ['north-data:/data', 'north-keys:/keys:ro']
    ports: ['127.0.0.1:7400:7400/udp', '127.0.0.1:7400:7400', '127.0.0.1:7402:7402']

  south:
    <<: *mediator
    command: [mediator, --advertise, 'south:7401']
    volumes: ['south-data:/data', 'south-keys:/keys:ro']
    ports: ['127.0.0.1:7410:7400/udp', '127.0.0.1:7410:7400', '127.0.0.1:7412:7402']

  east:
    <<: *mediator
    command: [mediator, --advertise, 'east:7401']
    volumes: ['east-data:/data', 'east-keys:/keys:ro']
    ports: ['127.0.0.1:7420:7400/udp', '127.0.0.1:7420:7400', '127.0.0.1:7422:7402']

  fleet:
    <<: *service
    entrypoint: [node, tools/docker/fleet.js]
    command: [/keys, 'north:7400', 'south:7400', 'east:7400']
    healthcheck: { disable: true }
    restart: unless-stopped
    depends_on:
      north: { condition: service_healthy }
      south: { condition: service_healthy }
      east: { condition: service_healthy }
    volumes: ['fleet-keys:/keys:ro']

volumes:
  realm:
  north-keys:
  south-keys:
  east-keys:
  fleet-keys:
  north-data:
  south-data:
  east-data:
