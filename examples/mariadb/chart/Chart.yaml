apiVersion: v2
name: mariadb
description: A Galera cluster of three MariaDB servers
version: 0.1.0
