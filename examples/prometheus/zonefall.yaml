cluster:
  kind: ../../kind-configs/three-zones.yaml
  # Pull it first, or delete this line and let each node pull it.
  load_images: ["prom/prometheus:v2.53.3"]
stack:
  - helm: {release: orders, chart: ../orders/chart, namespace: orders}
  - manifests: [stack.yaml]
targets:
  prom: {prometheus: {service: monitoring/prometheus}}
