cluster:
  kind: ../../../kind-configs/three-zones.yaml
  load_images: ["valkey/valkey:8.1"]
stack:
  - manifests: [../../valkey/stack.yaml]
back_within: 1m
commands:
  sentinels-agree: [../../valkey/sentinels-agree]
targets:
  patient:
    redis:
      service: valkey/sentinel
      sentinel: mymaster
      password: {secret: valkey/valkey, key: password}
      sentinel_password: {secret: valkey/valkey, key: password}
    client: {connections: 1, read_timeout: never}
  impatient:
    redis:
      service: valkey/sentinel
      sentinel: mymaster
      password: {secret: valkey/valkey, key: password}
      sentinel_password: {secret: valkey/valkey, key: password}
    client: {connections: 1, read_timeout: 1s}
