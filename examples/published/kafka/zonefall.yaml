cluster:
  kind: ../../../kind-configs/three-zones.yaml
  load_images: ["apache/kafka:4.4.0"]
stack:
  - helm: {release: kafka, chart: ../../kafka/chart, namespace: kafka}
targets:
  acks-1: {kafka: {service: kafka/kafka, like: orders, acks: 1}}
  acks-all: {kafka: {service: kafka/kafka, like: orders, acks: all}}
  plain:
    kafka: {service: kafka/kafka, like: orders, idempotence: false}
    client: {read_timeout: 1s}
  idempotent:
    kafka: {service: kafka/kafka, like: orders, idempotence: true}
    client: {read_timeout: 1s}
