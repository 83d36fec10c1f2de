cluster:
  kind: ../../../kind-configs/three-zones.yaml
  load_images: ["quay.io/coreos/etcd:v3.5.16"]
stack:
  - helm: {release: etcd, chart: chart, namespace: etcd}
targets:
  kv: {etcd: {service: etcd/etcd}}
