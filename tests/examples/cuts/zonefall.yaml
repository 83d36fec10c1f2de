cluster:
  kind: ../../../kind-configs/three-zones.yaml
stack:
  - manifests: stack.yaml
    namespace: cuts
guards: {max_zones: 3}
targets:
  web:
    http: {service: cuts/web, port: 8080, path: /}
    rate: 10
