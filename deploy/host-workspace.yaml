# Keep the workspace in a directory of the host's, and run the services as its owner. See docs/compose.md.
x-on-host: &on-host
  user: ${CLAWMINI_USER:?set it to the owner of the workspace, such as 1000:1000}
  volumes:
    - type: bind
      source: ${CLAWMINI_WORKSPACE:?set it to the absolute path of a directory that you have made}
      target: /workspace
      bind:
        create_host_path: false # Docker would make it as root.

services:
  setup: *on-host
  api: *on-host
  turns: *on-host
  policies: *on-host
  projector: *on-host
  scheduler: *on-host
  web: *on-host
  discord: *on-host
  telegram: *on-host
