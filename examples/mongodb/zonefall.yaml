cluster:
  kind: ../../kind-configs/three-zones.yaml
  # Pull it first, or delete this line and let each node pull it.
  load_images: ["mongo:8.3.7"]
stack:
  - helm: {release: mongodb, chart: chart, namespace: mongodb}
targets:
  docs:
    mongodb:
      service: mongodb/mongodb
      username: root
      password: {secret: mongodb/mongodb, key: password}
      write_concern: majority
