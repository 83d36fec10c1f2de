cluster:
  kind: ../../kind-configs/three-zones.yaml
  # Pull it first, or delete this line and let each node pull it.
  load_images: ["rabbitmq:4.0.5-management"]
stack:
  - manifests: [stack.yaml]
targets:
  queue:
    rabbitmq:
      service: rabbitmq/rabbitmq
      like: orders
      username: app
      password: {secret: rabbitmq/rabbitmq, key: password}
