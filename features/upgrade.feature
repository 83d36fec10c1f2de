@release
Feature: The upgrade from one replica to three
  Three members do not make three copies: keyspaces and old streams keep one until the runbook raises
  them. The stores pause while their only member restarts. NATS takes no writes here, because it
  drops a standalone server's streams when it joins a cluster.

  Scenario: Copies follow only the runbook, and old rows only the repair
    Given release "ref" is freshly installed with:
      | highAvailability.mode | none |
    And "api" takes requests
    And "cassandra" takes writes at LOCAL_QUORUM
    And "cassandra" takes reads at LOCAL_ONE
    When the stack is upgraded
    Then the rollout finishes within 6m
    And "api" never fails
    And "cassandra" runs in 3 zones
    And "openbao" has 3 voters
    And keyspace "nvcf_api" has replication factor 1 in datacenter "ncp"
    And stream "NvcfApiEvents" has 1 replica
    When the command "raise" is run
    Then keyspace "nvcf_api" has replication factor 3 in datacenter "ncp"
    And "cassandra" does not recover within 10s
    And acknowledged writes are lost at LOCAL_ONE
    When the command "repair" is run
    Then no acknowledged write is lost at LOCAL_ONE
    And every stream has 3 current replicas in 3 zones
    And "cassandra" recovers within 45s
