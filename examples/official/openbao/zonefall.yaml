cluster: {kind: ../../../kind-configs/three-zones.yaml}
stack:
  - helm:
      release: openbao
      namespace: openbao
      repo: https://openbao.github.io/openbao-helm
      chart: openbao
      version: 0.28.3
      values: values.yaml
  - command: [./unseal]
    timeout: 5m
targets:
  openbao:
    openbao:
      service: openbao/openbao
      token: {secret: openbao/keys, key: root_token}
