cluster:
  kind: ../../../kind-configs/three-zones.yaml
stack:
  - helm: {release: ref, chart: ../../../stack, set: {highAvailability.mode: enforced}}
targets:
  cassandra:
    cassandra: {service: cassandra-system/casandra, like: nvcf_api}
