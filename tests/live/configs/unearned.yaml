cluster:
  kind: ../../../kind-configs/three-zones.yaml
stack:
  - helm: {release: ref, chart: ../../../stack, set: {highAvailability.mode: enforced}}
commands:
  stop-dns: [kubectl, scale, --namespace=kube-system, deployment/coredns, --replicas=0]
  start-dns: [kubectl, scale, --namespace=kube-system, deployment/coredns, --replicas=4]
  change-manual: [kubectl, set, env, --namespace=nvcf, statefulset/manual, RELEASE=2]
  write-a-row: [kubectl, exec, --namespace=nvcf, deployment/nvcf-api, --, python3, -c, 'import urllib.request as u; u.urlopen("http://127.0.0.1:8080/health")']
  raise: [../../../scripts/raise-and-repair, keyspace]
  repair: [../../../scripts/raise-and-repair, repair]
targets:
  api:
    http: {service: nvcf/api, port: 8080, path: /healthz}
  blind:
    http: {service: nvcf/blind, port: 8080, path: /}
    rate: 5
  cassandra:
    cassandra:
      service: cassandra-system/cassandra
      like: nvcf_api
      username: cassandra
      password: {secret: cassandra-system/cassandra, key: password}
