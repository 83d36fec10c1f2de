cluster:
  kind: ../../../kind-configs/three-zones.yaml
stack:
  - helm: {release: ref, chart: ../../../stack, set: {highAvailability.mode: enforced}}
targets:
  api:
    http: {service: nvcf/api, port: 8080, path: /no-such-page}
