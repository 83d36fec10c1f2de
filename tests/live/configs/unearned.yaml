cluster:
  kind: ../../../kind-configs/three-zones.yaml
stack:
  - helm: {release: ref, chart: ../../../stack, set: {highAvailability.mode: enforced}}
commands:
  stop-dns: [kubectl, scale, --namespace=kube-system, deployment/coredns, --replicas=0]
  start-dns: [kubectl, scale, --namespace=kube-system, deployment/coredns, --replicas=4]
  change-manual: [kubectl, set, env, --namespace=nvcf, statefulset/manual, RELEASE=2]
targets:
  api:
    http: {service: nvcf/api, port: 8080, path: /healthz}
  misspelt:
    cassandra: {service: cassandra-system/casandra, like: nvcf_api}
