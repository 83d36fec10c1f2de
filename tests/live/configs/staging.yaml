# The reference stack as somebody else's, with the engine standing in for a cloud's power switch.
cluster:
  context: kind-zonefall
stack:
  - helm: {release: ref, chart: ../../../stack, set: {highAvailability.mode: enforced}}
power:
  kill: [docker, kill, "{node}"]
  start: [docker, start, "{node}"]
guards:
  abort_if_down_for: {singleton: 3s}
targets:
  api:
    http: {service: nvcf/api, port: 8080, path: /healthz}
    rate: 10
  singleton:
    http: {service: nvcf/invocation-service, port: 8080, path: /healthz}
    rate: 10
  cassandra:
    cassandra:
      service: cassandra-system/cassandra
      like: nvcf_api
      username: cassandra
      password: {secret: cassandra-system/cassandra, key: password}
  nats:
    nats: {service: nats-system/nats, like: CreateNvcaFunctionTaskStream}
  openbao:
    openbao:
      service: vault-system/openbao-server
      token: {secret: vault-system/openbao-server-root-token, key: root_token}
