resources: [job.yaml]
configMapGenerator:
  - {name: seed, files: [stream.sh]}
