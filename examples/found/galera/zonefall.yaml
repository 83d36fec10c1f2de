cluster:
  kind: ../../../kind-configs/three-zones.yaml
  load_images: ["mariadb:11.8"]
stack:
  - helm: {release: mariadb, chart: ../../mariadb/chart, namespace: mariadb}
# A member that has given up never comes back, so a longer wait shows nothing more.
back_within: 30s
targets:
  sql:
    rate: 40
    mysql: {service: mariadb/mariadb, password: {secret: mariadb/mariadb, key: password}}
