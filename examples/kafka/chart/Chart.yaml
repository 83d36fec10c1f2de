apiVersion: v2
name: kafka
description: Three Kafka brokers that are also the controllers, and one topic
version: 0.1.0
