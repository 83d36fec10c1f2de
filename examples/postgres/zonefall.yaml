cluster:
  kind: ../../kind-configs/three-zones.yaml
  # Pull it first, or delete this line and let each node pull it.
  load_images: ["ghcr.io/zalando/spilo-17:4.0-p2"]
stack:
  - manifests: [stack.yaml]
targets:
  db:
    postgres:
      service: postgres/db
      database: shop
      username: shop
      password: {secret: postgres/shop, key: password}
