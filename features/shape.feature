@release
Feature: Shape
  What each mode promises can be seen with no fault: counts, spread, budgets and replication.

  @smoke @nightly
  Scenario: Enforced mode spreads every tier over three zones
    Given the stack is ready
    Then "api" has 2 ready pods
    And "api" runs on 2 nodes
    And "api" runs in 2 zones
    And "api" may lose 1 pod by its disruption budget
    And "api" rolls out with 1 surge pod and 0 unavailable
    And "singleton" has 1 ready pod
    And "singleton" has no disruption budget
    And "cassandra" has 3 ready pods
    And "cassandra" runs in 3 zones
    And "cassandra" may lose 1 pod by its disruption budget
    And "nats" has 3 ready pods
    And "nats" runs in 3 zones
    And "nats" may lose 1 pod by its disruption budget
    And "openbao" has 3 ready pods
    And "openbao" runs in 3 zones
    And "openbao" may lose 1 pod by its disruption budget
    And every application keyspace has replication factor 3 in datacenter "ncp"
    And every application keyspace has a replica of every row in 3 zones
    And keyspace "system_auth" has replication factor 3 in datacenter "ncp"
    And every stream has 3 current replicas in 3 zones
    And "openbao" has 3 voters
    And the audit finds no errors

  @smoke @nightly
  Scenario: A mode that does not exist is refused
    Then the stack refuses the values:
      | highAvailability.mode | always |
