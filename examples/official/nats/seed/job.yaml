apiVersion: batch/v1
kind: Job
metadata: {name: seed}
spec:
  activeDeadlineSeconds: 120
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: seed
          image: python:3.13-slim
          command: [bash, /seed/stream.sh]
          env: [{name: REPLICAS, value: "3"}]
          volumeMounts: [{name: seed, mountPath: /seed}]
      volumes: [{name: seed, configMap: {name: seed}}]
