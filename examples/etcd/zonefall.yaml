cluster:
  kind: ../../kind-configs/three-zones.yaml
  # Pull it first, or delete this line and let each node pull it.
  load_images: ["quay.io/coreos/etcd:v3.5.16"]
stack:
  - manifests: [stack.yaml]
targets:
  kv: {etcd: {service: etcd/etcd}}
  # etcd also serves gRPC's health service, so it can show the two kinds that only take requests.
  rpc: {grpc: {service: etcd/etcd, port: 2379}}
  port: {tcp: {service: etcd/etcd, port: 2379}}
