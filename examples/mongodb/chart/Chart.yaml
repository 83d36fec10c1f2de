apiVersion: v2
name: mongodb
description: A MongoDB replica set of three
version: 0.1.0
