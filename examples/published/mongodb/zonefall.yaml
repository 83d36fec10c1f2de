cluster:
  kind: ../../../kind-configs/three-zones.yaml
  load_images: ["mongo:8.3.7"]
stack:
  - helm: {release: mongodb, chart: ../../mongodb/chart, namespace: mongodb}
targets:
  w-1:
    mongodb:
      service: mongodb/mongodb
      username: root
      password: {secret: mongodb/mongodb, key: password}
      write_concern: 1
  w-majority:
    mongodb:
      service: mongodb/mongodb
      username: root
      password: {secret: mongodb/mongodb, key: password}
      write_concern: majority
