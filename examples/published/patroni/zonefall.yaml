cluster:
  kind: ../../../kind-configs/three-zones.yaml
  load_images: ["ghcr.io/zalando/spilo-17:4.0-p2"]
stack:
  - helm: {release: patroni, chart: chart, namespace: patroni}
targets:
  db: {postgres: {service: patroni/db, database: postgres, username: postgres}}
