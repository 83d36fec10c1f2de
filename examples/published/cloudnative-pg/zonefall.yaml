cluster:
  kind: ../../../kind-configs/three-zones.yaml
  load_images: ["ghcr.io/cloudnative-pg/cloudnative-pg:1.30.2", "ghcr.io/cloudnative-pg/postgresql:17"]
stack:
  - command: [./install-operator]
  - helm: {release: db, chart: chart, namespace: db}
targets:
  db:
    postgres:
      service: db/db-rw
      database: app
      username: app
      password: {secret: db/db-app, key: password}
