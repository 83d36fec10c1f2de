cluster: {kind: ../../kind-configs/three-zones.yaml}
stack:
  - helm: {release: orders, chart: chart, namespace: orders}
commands:
  smoke: [kubectl, get, --raw, "/api/v1/namespaces/orders/services/orders:8080/proxy/healthz"]
targets:
  orders:
    http:
      service: orders/orders
      port: 8080
      path: /healthz
      contains: taking orders
      headers: {x-token: {secret: orders/orders, key: token}}
      write: {method: PUT, path: "/orders/{key}", body: '{"id": "{key}"}'}
      read: {path: "/orders/{key}"}
