apiVersion: apps/v1
kind: StatefulSet
metadata: {name: manual, namespace: nvcf}
spec:
  updateStrategy: {type: OnDelete}
  selector: {matchLabels: {app: manual}}
  template:
    metadata: {labels: {app: manual}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - {name: idle, image: "python:3.13-slim", command: [sleep, "3600"]}
