apiVersion: v2
name: patroni
description: PostgreSQL under Patroni, with a primary and two standbys
version: 0.1.0
