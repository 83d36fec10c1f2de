cluster:
  kind: ../../../kind-configs/three-zones.yaml
  load_images: ["rabbitmq:4.0.5-management"]
stack:
  - helm: {release: rabbitmq, chart: chart, namespace: rabbitmq}
targets:
  stream:
    rabbitmq:
      service: rabbitmq/rabbitmq
      like: stream
      username: app
      password: {secret: rabbitmq/rabbitmq, key: password}
  quorum:
    rabbitmq:
      service: rabbitmq/rabbitmq
      like: quorum
      username: app
      password: {secret: rabbitmq/rabbitmq, key: password}
