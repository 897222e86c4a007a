# The full image has the compilers that SQLite needs where no prebuilt binary fits.
FROM node:22-bookworm AS build
WORKDIR /app
COPY package.json package-lock.json ./
# The package's own `prepare` script builds, and the source is not here yet.
RUN npm ci --ignore-scripts --no-audit --no-fund && npm rebuild better-sqlite3 esbuild
COPY tsconfig.json ./
COPY shared shared
COPY compiler compiler
COPY device device
COPY mediator mediator
COPY tools tools
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund

FROM node:22-bookworm-slim AS runtime
WORKDIR /app
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY package.json ./
COPY tools/docker/healthcheck.js tools/docker/
# A new volume takes its owner from the folder that it covers.
RUN ln -s /app/dist/bundle/esperanto.js /usr/local/bin/esperanto && install -d -o node -g node -m 700 /data
ENV NODE_ENV=production ESPERANTO_DATA=/data ESPERANTO_LISTEN=0.0.0.0:7400
# By number, so that Kubernetes can tell that it is not root.
USER 1000:1000
EXPOSE 7400/udp 7400/tcp 7401/tcp 7402/tcp
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["node", "tools/docker/healthcheck.js"]
ENTRYPOINT ["esperanto"]
CMD ["mediator"]

# What docker-compose.yml needs besides.
FROM runtime AS demo
USER root
COPY tools/docker tools/docker
COPY examples/warehouse/warehouse.eidl examples/warehouse/
RUN esperanto compile examples/warehouse/warehouse.eidl --out examples/warehouse/gen --target js \
  && install -d -o node -g node -m 700 /realm /keys /issued /issued/north /issued/south /issued/east /issued/fleet
USER 1000:1000

FROM runtime
VOLUME /data
