# The reference stack, with Cassandra as its only store.
cluster:
  kind: ../../../kind-configs/three-zones.yaml
stack:
  - helm: {release: ref, chart: ../../../stack, values: [values.yaml]}
targets:
  cassandra:
    cassandra:
      service: cassandra-system/cassandra
      like: nvcf_api
      username: cassandra
      password: {secret: cassandra-system/cassandra, key: password}
