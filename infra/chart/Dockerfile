# From the repository's root: docker build -f infra/chart/Dockerfile -t fleet-status:0.4.0 .
FROM node:24-slim AS build
WORKDIR /source
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY events events
COPY functions functions
COPY infra infra
RUN npm run build

FROM node:24-slim
COPY --from=build /source/dist/fleet-status.js /app/fleet-status.mjs
# It writes no file, so the root file system can be read-only.
USER 1000:1000
# A watcher's garbage dies young; V8's default young generation would add tens of MiB for nothing.
ENV NODE_OPTIONS=--max-semi-space-size=2
# glibc would keep freed memory in an arena for each of V8's threads.
ENV MALLOC_ARENA_MAX=1
# With so small a heap, the collector's helper threads use more CPU than they save.
ENTRYPOINT ["node", "--single-threaded-gc", "/app/fleet-status.mjs"]
