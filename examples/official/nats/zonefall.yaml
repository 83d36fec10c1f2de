cluster: {kind: ../../../kind-configs/three-zones.yaml}
stack:
  - helm:
      release: nats
      namespace: nats
      repo: https://nats-io.github.io/k8s/helm/charts/
      chart: nats
      version: 1.3.15
      values: values.yaml
  - kustomize: seed
    namespace: nats
targets:
  nats: {nats: {service: nats/nats, like: ORDERS}}
