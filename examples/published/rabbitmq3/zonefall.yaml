cluster:
  kind: ../../../kind-configs/three-zones.yaml
  load_images: ["rabbitmq:3.13.7-management"]
stack:
  - helm: {release: rabbitmq, chart: ../rabbitmq/chart, namespace: rabbitmq, set: {version: 3.13.7, type: classic}}
targets:
  classic:
    rabbitmq:
      service: rabbitmq/rabbitmq
      like: classic
      username: app
      password: {secret: rabbitmq/rabbitmq, key: password}
  quorum:
    rabbitmq:
      service: rabbitmq/rabbitmq
      like: quorum
      username: app
      password: {secret: rabbitmq/rabbitmq, key: password}
