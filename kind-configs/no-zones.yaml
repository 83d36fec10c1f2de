# Three workers with no zone label, in two fault domains.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  - role: control-plane
  - role: worker
    labels:
      example.com/fault-domain: "0"
  - role: worker
    labels:
      example.com/fault-domain: "0"
  - role: worker
    labels:
      example.com/fault-domain: "1"
