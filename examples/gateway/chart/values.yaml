bugs:
  # A pod exits at SIGTERM, with its requests unanswered.
  cutsRequests: false
  # The liveness probe fails while a member is missing, and gives up after two minutes.
  livenessNeedsPeers: false
  # What a pod keeps for a missing member has no bound.
  backlogGrows: false
cpu: 100m
