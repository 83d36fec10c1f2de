apiVersion: v2
name: greeter
version: 1.0.0
