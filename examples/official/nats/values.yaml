config:
  cluster: {enabled: true, replicas: 3}
  jetstream: {enabled: true}
podTemplate:
  topologySpreadConstraints:
    topology.kubernetes.io/zone: {maxSkew: 1, whenUnsatisfiable: DoNotSchedule}

# The lab has only this image of the chart's three.
container:
  image: {tag: 2.15.3-alpine}
reloader: {enabled: false}
natsBox: {enabled: false}
