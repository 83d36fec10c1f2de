cluster:
  context: kind-zonefall
targets:
  api:
    http:
      service: nvcf/api
      port: 8080
      path: /healthz
      headers: {Authorization: {env: API_TOKEN}}
