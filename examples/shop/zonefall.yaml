cluster:
  kind: ../../kind-configs/three-zones.yaml
  load_images: ["shop:dev", "rabbitmq:4.0.5-management"]
stack:
  - manifests: [../rabbitmq/stack.yaml]
    timeout: 5m
  - helm: {release: shop, chart: chart, namespace: rabbitmq}
targets:
  checkout:
    http:
      service: rabbitmq/nginx
      write: {method: POST, path: /orders, body: '{"id": "{key}"}'}
      read: {path: "/orders/{key}", count: '"charges": (\d+)'}
    # The shop's own front end tries an order up to three times.
    client: {retries: 2}
  queue:
    rabbitmq:
      service: rabbitmq/rabbitmq
      like: orders
      username: app
      password: {secret: rabbitmq/rabbitmq, key: password}
