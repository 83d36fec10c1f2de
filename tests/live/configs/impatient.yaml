cluster:
  kind: ../../../kind-configs/three-zones.yaml
stack:
  - helm: {release: ref, chart: ../../../stack, set: {highAvailability.mode: enforced}, timeout: 10s}
