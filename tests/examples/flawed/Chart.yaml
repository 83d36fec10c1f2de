apiVersion: v2
name: flawed
version: 0.1.0
