# One node for everything. Install with highAvailability.mode=none.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  - role: control-plane
