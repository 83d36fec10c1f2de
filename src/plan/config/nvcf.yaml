# `profile: nvcf`: the targets of a self-managed NVCF install.
targets:
  api:
    http: {service: nvcf/api, port: 8080, path: /health}
  cassandra:
    cassandra:
      service: cassandra-system/cassandra
      like: nvcf_api
      # NVCF keeps this login in Helm values, and in no Secret.
      username: {env: CASSANDRA_USER}
      password: {env: CASSANDRA_PASSWORD}
  nats:
    nats:
      service: nats-system/nats
      like: CreateNvcaFunctionTaskStream
      nkey: {secret: nats-system/nats-nkeys, key: user.key}
  openbao:
    openbao:
      service: vault-system/openbao-server
      token: {secret: vault-system/openbao-server-root-token, key: root_token}
