cluster:
  kind: ../../../kind-configs/three-zones.yaml
  load_images: ["rabbitmq:3.13.7-management", "rabbitmq:4.0.5-management"]
stack:
  - helm: {release: rabbitmq, chart: chart, namespace: rabbitmq}
targets:
  queue:
    rabbitmq:
      service: rabbitmq/rabbitmq
      like: orders
      username: app
      password: {secret: rabbitmq/rabbitmq, key: password}
