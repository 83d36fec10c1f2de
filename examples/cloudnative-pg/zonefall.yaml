cluster:
  kind: ../../kind-configs/three-zones.yaml
  # Pull them first, or delete this line and let each node pull them.
  load_images: ["ghcr.io/cloudnative-pg/cloudnative-pg:1.30.2", "ghcr.io/cloudnative-pg/postgresql:17"]
stack:
  - command: [../published/cloudnative-pg/install-operator]
  - helm:
      release: db
      chart: ../published/cloudnative-pg/chart
      namespace: db
      set: {synchronous: true}
commands:
  three-ready: [kubectl, wait, --namespace, db, cluster/db, "--for=jsonpath={.status.readyInstances}=3", --timeout=10s]
# Helm does not wait for what an operator makes.
healthy: [three-ready]
targets:
  db:
    postgres:
      service: db/db-rw
      database: app
      username: app
      password: {secret: db/db-app, key: password}
