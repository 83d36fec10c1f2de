cluster:
  kind: ../../../kind-configs/three-zones.yaml
  load_images: ["mariadb:11.8"]
stack:
  - helm: {release: mariadb, chart: ../../mariadb/chart, namespace: mariadb}
targets:
  sql: {mysql: {service: mariadb/mariadb, password: {secret: mariadb/mariadb, key: password}}}
