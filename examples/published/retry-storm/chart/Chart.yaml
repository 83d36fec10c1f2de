apiVersion: v2
name: storm
version: 0.1.0
