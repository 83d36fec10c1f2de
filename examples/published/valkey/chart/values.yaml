minReplicasToWrite: 0
