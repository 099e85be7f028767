---
# Put gateway.toml, the models and an empty folder named state in ./config, readable by group 10001. Then:
#     docker compose up --detach --build
name: softsense
services:
  gateway:
    build:
      context: ../..
      dockerfile: deploy/container/Containerfile
      args:
        EXTRAS: ""
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 384m
    pids_limit: 256
    tmpfs: [/tmp]
    volumes:
      - ./config:/etc/softsense:ro
      - state:/etc/softsense/state
    logging:
      driver: local
    # For Modbus RTU:
    # devices: [/dev/ttyUSB0]
    # group_add: [dialout]
volumes:
  state:
