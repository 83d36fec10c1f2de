# What somebody once changed with kubectl. drift.feature applies it over the chart's Deployment.
apiVersion: apps/v1
kind: Deployment
metadata: {name: nvcf-api, namespace: nvcf}
spec:
  template:
    spec:
      nodeSelector: {topology.kubernetes.io/zone: zone-b}
