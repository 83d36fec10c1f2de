cluster:
  kind: ../../../kind-configs/three-zones.yaml
stack:
  - helm: {release: ref, chart: ../../../stack, set: {highAvailability.mode: enforced}}
  - manifests: [../unearned/fragile.yaml]
commands:
  drop-settings: [kubectl, delete, --namespace=nvcf, configmap/fragile]
targets:
  api:
    http: {service: nvcf/api, port: 8080, path: /healthz}
