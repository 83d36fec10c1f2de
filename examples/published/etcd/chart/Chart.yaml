apiVersion: v2
name: etcd
description: Three etcd members
version: 0.1.0
