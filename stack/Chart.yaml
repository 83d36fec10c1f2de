apiVersion: v2
name: stack
description: zonefall's reference stack, an API on Cassandra, NATS and OpenBao, shaped like NVCF
version: 0.1.0
kubeVersion: ">=1.31.0-0"
