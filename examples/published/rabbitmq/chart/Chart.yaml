apiVersion: v2
name: rabbitmq
description: Three RabbitMQ members, and two queues
version: 0.1.0
