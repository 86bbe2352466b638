# Start with scripts/compose-setup, and talk with `clawmini chat`. See docs/compose.md.
name: clawmini

x-hardened: &hardened
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  mem_limit: 1g
  pids_limit: 512
  logging:
    driver: local # It rotates, which the default does not.

x-clawmini: &clawmini
  <<: *hardened
  build:
    context: .
    args:
      CLIS: ${CLAWMINI_CLIS:-}
      BROWSER: ${CLAWMINI_BROWSER:-}
      OWNER: ${CLAWMINI_USER:-1000:1000}
  user: ${CLAWMINI_USER:-1000:1000}
  working_dir: /workspace
  environment: &environment
    CLAWMINI_WORKSPACE: /workspace
    SECRETS_DIR: /secrets
    REDIS_ADDRESS: redis:6379
    CLAWMINI_REDIS_PASSWORD: "" # This hides the one in .env, which only `setup` gets.

x-role: &role
  <<: *clawmini
  entrypoint: [with-redis]
  env_file:
    - { path: .env, required: false } # Keys and bots' tokens. A sandboxed agent gets only those that it names.
  volumes: ["workspace:/workspace", "secrets:/secrets:ro"]
  depends_on:
    redis: { condition: service_healthy }
  restart: unless-stopped
  stop_grace_period: 40s # 10 s for running work, 4 s to end it, and two last calls to Redis of up to 10 s.

x-health: &health
  interval: 30s
  timeout: 15s
  start_period: 30s
  retries: 3

# What bubblewrap needs to make its namespaces and mount a new /proc. It needs no capability.
x-sandboxing: &sandboxing
  security_opt:
    - no-new-privileges:true
    - seccomp=unconfined
    - systempaths=unconfined
    - apparmor=${CLAWMINI_APPARMOR:-unconfined}
  # For all of the service's sandboxes together, and above the default limits of one.
  mem_limit: 6g
  pids_limit: 4096
  extra_hosts: ["host.docker.internal:host-gateway"] # For a model server on the host.

services:
  setup:
    <<: *clawmini
    command: [first-start]
    environment:
      <<: *environment
      CLAWMINI_REDIS_PASSWORD: ${CLAWMINI_REDIS_PASSWORD:-}
    volumes: ["workspace:/workspace", "secrets:/secrets"]
    network_mode: none
    restart: "no"

  # It never mounts the workspace, where the key to the log's seals lies.
  redis:
    <<: *hardened
    image: redis:8
    user: redis
    mem_limit: 4g # Twice its maxmemory, since it forks to compact its file.
    working_dir: /data
    entrypoint: [redis-server] # The image's own would load modules that are not needed.
    command: >-
      /secrets/redis.conf --port 6379 --appendonly yes --appendfsync always --save ""
      --maxmemory 2gb --maxmemory-policy noeviction
    volumes: ["redis:/data", "secrets:/secrets:ro"]
    depends_on:
      setup: { condition: service_completed_successfully }
    restart: unless-stopped
    stop_grace_period: 30s
    healthcheck:
      test: REDISCLI_AUTH="$$(cat /secrets/redis-password)" redis-cli -p 6379 ping | grep -qx PONG
      interval: 5s
      timeout: 5s
      start_period: 5m # A long log takes a while to load.

  api:
    <<: *role
    command: [clawmini, serve, --only, api]
    healthcheck: { <<: *health, test: [CMD, clawmini, status, --role, api] }

  turns:
    <<: [*sandboxing, *role]
    command: [clawmini, serve, --only, turns]
    healthcheck: { <<: *health, test: [CMD, clawmini, status, --role, turns] }

  policies:
    <<: [*sandboxing, *role] # For policies with "environment": "sandbox".
    command: [clawmini, serve, --only, policies]
    healthcheck: { <<: *health, test: [CMD, clawmini, status, --role, policies] }

  projector:
    <<: *role
    command: [clawmini, serve, --only, projector]
    healthcheck: { <<: *health, test: [CMD, clawmini, status, --role, projector] }

  scheduler:
    <<: *role
    command: [clawmini, serve, --only, scheduler]
    healthcheck: { <<: *health, test: [CMD, clawmini, status, --role, scheduler] }

  # Published on loopback only. To reach it from elsewhere, see docs/web-access.md.
  web:
    <<: *role
    command: [clawmini, serve, --only, web]
    environment:
      <<: *environment
      CLAWMINI_WEB_HOST: 0.0.0.0
      CLAWMINI_WEB_PORT: ${CLAWMINI_WEB_PORT:-8080}
    ports: ["127.0.0.1:${CLAWMINI_WEB_PORT:-8080}:${CLAWMINI_WEB_PORT:-8080}"]
    healthcheck: { <<: *health, test: [CMD, clawmini, status, --role, web] }

  # Each starts once its name is in COMPOSE_PROFILES, in .env. Run `clawmini adapters add NAME` first.
  discord:
    <<: *role
    profiles: [discord]
    command: [clawmini, serve, --only, discord]
    healthcheck: { <<: *health, test: [CMD, clawmini, status, --role, discord] }

  telegram:
    <<: *role
    profiles: [telegram]
    command: [clawmini, serve, --only, telegram]
    healthcheck: { <<: *health, test: [CMD, clawmini, status, --role, telegram] }

volumes:
  workspace:
  redis:
  secrets:
