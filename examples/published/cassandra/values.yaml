highAvailability: {mode: enforced}
stores: [cassandra]
