apiVersion: v2
name: db
description: A CloudNativePG cluster with a primary and two standbys
version: 0.1.0
