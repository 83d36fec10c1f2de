cluster:
  kind: ../../kind-configs/three-zones.yaml
  # Pull it first, or delete this line and let each node pull it.
  load_images: ["mariadb:11.8"]
stack:
  - helm: {release: mariadb, chart: chart, namespace: mariadb}
targets:
  sql:
    mysql:
      service: mariadb/mariadb
      password: {secret: mariadb/mariadb, key: password}
