cluster:
  kind: ../../../kind-configs/three-zones.yaml
  load_images: ["valkey/valkey:8.1"]
stack:
  - helm: {release: valkey, chart: chart, namespace: valkey}
targets:
  cache: {redis: {service: valkey/valkey, sentinel: mymaster}}
