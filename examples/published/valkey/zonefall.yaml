cluster:
  kind: ../../../kind-configs/three-zones.yaml
  disk: 4Gi
  load_images: ["valkey/valkey:8.1"]
stack:
  - helm: {release: valkey, chart: chart, namespace: valkey}
targets:
  cache: {redis: {service: valkey/valkey, sentinel: mymaster}}
