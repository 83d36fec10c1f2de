cluster:
  kind: ../../kind-configs/three-zones.yaml
  # Pull it first, or delete this line and let each node pull it.
  load_images: ["apache/kafka:4.4.0"]
stack:
  - helm: {release: kafka, chart: chart, namespace: kafka}
targets:
  bus: {kafka: {service: kafka/kafka, like: orders, acks: all, idempotence: true}}
