apiVersion: v2
name: nats
description: Three NATS servers and one stream on all of them
version: 0.1.0
