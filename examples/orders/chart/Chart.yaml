apiVersion: v2
name: orders
description: An application that keeps each order in a file
version: 0.1.0
