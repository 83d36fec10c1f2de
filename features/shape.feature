@release
Feature: Shape
  What each mode promises can be seen with no fault: counts, spread, budgets and replication.

  @smoke @nightly
  Scenario: Enforced mode spreads every tier over three zones
    Given the stack is ready
    Then the audit finds no errors
    And "api" has 2 ready pods within 10s
    And "api" runs on 2 nodes
    And "api" runs in 2 zones
    And "api" may lose 1 pod by its disruption budget within 10s
    And "api" rolls out with 1 surge pod and 0 unavailable
    And "singleton" has 1 ready pod
    And "singleton" has no disruption budget
    And "cassandra" has 3 ready pods
    And "cassandra" runs in 3 zones
    And "cassandra" may lose 1 pod by its disruption budget within 10s
    And "nats" has 3 ready pods
    And "nats" runs in 3 zones
    And "nats" may lose 1 pod by its disruption budget within 10s
    And "openbao" has 3 ready pods
    And "openbao" runs in 3 zones
    And "openbao" may lose 1 pod by its disruption budget within 10s
    And "vault-system/openbao-injector" runs in 2 zones
    And every application keyspace has replication factor 3 in datacenter "ncp"
    And every application keyspace has a replica of every row in 3 zones
    And keyspace "system_auth" has replication factor 3 in datacenter "ncp"
    And every stream has 3 current replicas in 3 zones
    And "openbao" has 3 voters

  @smoke @nightly
  Scenario: A mode that does not exist is refused
    Then the stack refuses the values:
      | highAvailability.mode | always |

  Scenario: Preferred mode has the same shape where there is room
    Given release "ref" is freshly installed with:
      | highAvailability.mode | preferred |
    Then the audit finds no errors
    And "api" has 2 ready pods
    And "api" runs in 2 zones
    And "api" may lose 1 pod by its disruption budget
    And "api" rolls out with 1 surge pod and 0 unavailable
    And "singleton" has 1 ready pod
    And "singleton" has no disruption budget
    And "cassandra" runs in 3 zones
    And "cassandra" may lose 1 pod by its disruption budget
    And "nats" runs in 3 zones
    And "nats" may lose 1 pod by its disruption budget
    And "openbao" runs in 3 zones
    And "openbao" may lose 1 pod by its disruption budget
    And every application keyspace has replication factor 3 in datacenter "ncp"
    And every stream has 3 current replicas in 3 zones
    And "openbao" has 3 voters

  @topology:single-node
  Scenario: Mode none installs on a single node
    Given release "ref" is freshly installed with:
      | highAvailability.mode | none |
    Then "api" has 1 ready pod
    And "api" has no disruption budget
    And "singleton" has 1 ready pod
    And "cassandra" has 1 ready pod
    And "cassandra" has no disruption budget
    And "nats" has 1 ready pod
    And "nats" has no disruption budget
    And "openbao" has no disruption budget
    And every application keyspace has replication factor 1 in datacenter "ncp"
    And every stream has 1 replica
    And "openbao" has 1 voter
    When "health" takes requests
    Then "health" never fails
