apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata: {name: db}
spec:
  instances: 3
  imageName: ghcr.io/cloudnative-pg/postgresql:17
  smartShutdownTimeout: {{ .Values.smartShutdownTimeout }}
  storage: {size: 1Gi}
  affinity: {topologyKey: topology.kubernetes.io/zone, podAntiAffinityType: required}
  {{- if .Values.synchronous }}
  postgresql:
    synchronous: {method: any, number: 1, dataDurability: required, failoverQuorum: true}
  {{- end }}
