apiVersion: v1
kind: Secret
metadata: {name: orders}
stringData: {token: {{ .Values.token | quote }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: orders}
data:
  orders.py: {{ .Files.Get "orders.py" | quote }}
---
apiVersion: v1
kind: Service
metadata: {name: orders}
spec:
  selector: {app: orders}
  ports: [{port: 8080}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: orders}
spec:
  selector: {matchLabels: {app: orders}}
  template:
    metadata: {labels: {app: orders}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: orders
          image: python:3.13-slim
          command: [python3, /program/orders.py]
          env:
            - {name: PORT, value: "8080"}
            - {name: FOLDER, value: {{ ternary "/data" "/tmp" .Values.durable }}}
            - {name: TOKEN, valueFrom: {secretKeyRef: {name: orders, key: token}}}
          readinessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 1}
          volumeMounts: [{name: program, mountPath: /program}, {name: data, mountPath: /data}]
      volumes: [{name: program, configMap: {name: orders}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
