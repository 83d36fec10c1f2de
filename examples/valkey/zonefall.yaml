cluster:
  kind: ../../kind-configs/three-zones.yaml
  # Pull it first, or delete this line and let each node pull it.
  load_images: ["valkey/valkey:8.1"]
stack:
  - manifests: [stack.yaml]
commands:
  sentinels-agree: [./sentinels-agree]
targets:
  cache:
    redis:
      service: valkey/sentinel
      sentinel: mymaster
      password: {secret: valkey/valkey, key: password}
      sentinel_password: {secret: valkey/valkey, key: password}
      # Without WAIT, a primary that is cut off acknowledges writes that no replica has.
      wait: 1
