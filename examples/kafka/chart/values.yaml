replicas: 3
minInSync: 2
