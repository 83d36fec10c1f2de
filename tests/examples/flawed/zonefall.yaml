cluster: {kind: ../../../kind-configs/three-zones.yaml}
stack:
  - helm: {release: flawed, chart: ., namespace: flawed}
targets:
  web: {http: {service: flawed/web, port: 8080, path: /work}}
  slow: {http: {service: flawed/web, port: 8080, path: /slow}, rate: 2, timeout: 15s}
  memory:
    http: {service: flawed/memory, port: 8080, write: {path: "/keys/{key}"}, read: {path: "/keys/{key}"}}
  queue:
    http: {service: flawed/queue, port: 8080, write: {path: "/keys/{key}"}, read: {path: "/keys/{key}"}}
