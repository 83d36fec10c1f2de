cluster:
  kind: ../../../kind-configs/three-zones.yaml
  load_images: ["nats:2.10.22", "nats:2.10.23", "nats:2.11.17", "nats:2.12.1", "nats:2.15.1"]
stack:
  - helm: {release: nats, chart: chart, namespace: nats}
commands:
  # The nodes of kind share this machine's kernel.
  sync: [sync]
targets:
  nats: {nats: {service: nats/nats, like: ORDERS}}
