apiVersion: v2
name: valkey
description: A Valkey primary and two replicas, each with a Sentinel beside it
version: 0.1.0
