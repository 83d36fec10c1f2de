cluster:
  kind: ../../kind-configs/three-zones.yaml
  # Pull it first, or delete this line and let each node pull it.
  load_images: ["nats:2.15.3"]
stack:
  - helm:
      release: nats
      chart: ../published/nats/chart
      namespace: nats
      set: {version: 2.15.3, syncInterval: always}
targets:
  nats: {nats: {service: nats/nats, like: ORDERS}}
