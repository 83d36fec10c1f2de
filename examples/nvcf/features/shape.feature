Feature: The shape of a highly available NVCF
  These need no fault, so they are the first to try.

  Background:
    Given the stack is ready

  @smoke
  Scenario: The API has a pair of pods in two zones
    Then "api" has 2 ready pods
    And "api" runs in 2 zones
    And "api" may lose 1 pod by its disruption budget

  @smoke
  Scenario Outline: <store> has a member in each of three zones
    Then "<store>" has 3 ready pods
    And "<store>" runs in 3 zones
    And "<store>" may lose 1 pod by its disruption budget

    Examples:
      | store     |
      | cassandra |
      | nats      |
      | openbao   |

  @smoke
  Scenario: The data has three copies
    Then every application keyspace has replication factor 3 in datacenter "ncp"
    And every application keyspace has a replica of every row in 3 zones
    And every stream has 3 current replicas in 3 zones
    And "openbao" has 3 voters
