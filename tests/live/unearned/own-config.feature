Feature: Passes that would not be earned, with a config of their own

  @no-dns
  Scenario: No new client finds the API without DNS
    Given "api" takes requests
    When the command "stop-dns" is run
    And 45s pass
    And the command "start-dns" is run
    Then "api" never fails

  @seeding
  Scenario: The stack is not ready before its Job is done
    Given the manifests in "seed.yaml" are applied
    And the stack is ready
    Then "api" has 2 ready pods

  @on-delete
  Scenario: A rollout that replaces no pod has not finished
    Given the manifests in "on-delete.yaml" are applied
    And the stack is ready
    When the command "change-manual" is run
    Then the rollout finishes within 10s

  @empty-replica
  Scenario: A raised factor gives the new replicas no row before the repair
    Given the stack is deployed with:
      | bugs.keyspaceAtOne | true |
    When the command "write-a-row" is run
    And the command "raise" is run
    Then keyspace "nvcf_api" has a replica of every row in 3 zones within 5s
    When the command "repair" is run
    Then keyspace "nvcf_api" has a replica of every row in 3 zones

  @unnoticed
  Scenario: Kubernetes never notices that a pod is cut off
    Given the manifests in "blind.yaml" are applied
    And the stack is ready
    And "blind" takes requests
    And "api" takes requests
    When a pod of "blind" is partitioned
    Then "blind" recovers within 30s
    And "api" never fails
