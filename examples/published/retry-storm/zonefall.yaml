cluster:
  kind: ../../../kind-configs/three-zones.yaml
stack:
  - helm: {release: storm, chart: chart, namespace: storm}
# The storm never ends, so there is no use in waiting five minutes for that.
back_within: 30s
targets:
  api:
    http: {service: storm/api, port: 8080, path: /}
    timeout: 1s
    client: {retries: 4}
