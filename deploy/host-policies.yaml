# Leave the policies role to a process on the real host. Use it with host-workspace.yaml; see docs/compose.md.
services:
  redis:
    ports: ["127.0.0.1:${CLAWMINI_REDIS_PORT:-6379}:6379"]
  policies:
    profiles: [policies-in-a-container]
