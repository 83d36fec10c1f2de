apiVersion: v2
name: rabbitmq
description: Three RabbitMQ members, and one queue
version: 0.1.0
