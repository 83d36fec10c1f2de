# A real stack of the simulated world's shape, with the same names for its targets.
cluster:
  kind: ../../../kind-configs/three-zones.yaml
  load_images: ["quay.io/coreos/etcd:v3.5.16"]
stack:
  - manifests: [../../../examples/etcd/stack.yaml, api.yaml]
targets:
  api: {http: {service: etcd/api, port: 8080}}
  db: {etcd: {service: etcd/etcd}}
