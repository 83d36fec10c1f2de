# Set CASSANDRA_USER and CASSANDRA_PASSWORD to the Helm values under `cassandra.dbUser`.
profile: nvcf
