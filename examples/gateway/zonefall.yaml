cluster:
  kind: ../../kind-configs/three-zones.yaml
stack:
  - helm: {release: gateway, chart: chart, namespace: gateway}
targets:
  web:
    http: {service: gateway/web, port: 8080, path: /work}
    timeout: 6s
