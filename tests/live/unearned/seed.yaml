apiVersion: batch/v1
kind: Job
metadata: {name: seed, namespace: nvcf}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: seed, image: "python:3.13-slim", command: [sleep, "12"]}
